package testbed

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// A Child is a running program that, on Linux, cannot outlive this one.
type Child struct {
	process *os.Process
	exited  chan struct{}
}

// Spawn starts cmd. The Child waits for it, so the caller must not.
func Spawn(cmd *exec.Cmd) (*Child, error) {
	dieWithParent(cmd)
	child := &Child{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that forked it ends, so keep
		// that thread from other goroutines for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(child.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // being killed is the usual end
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	child.process = cmd.Process
	return child, nil
}

// Exited is closed once the program has ended.
func (c *Child) Exited() <-chan struct{} { return c.exited }

// AwaitReady polls until the program is ready, and fails at once if it exits.
func (c *Child) AwaitReady(ctx context.Context, ready func() bool) error {
	var exited error
	err := Await(ctx, func() error {
		select {
		case <-c.exited:
			exited = errors.New("the server exited")
			return nil
		default:
		}
		if !ready() {
			return errors.New("the server is not ready")
		}
		return nil
	})
	return errors.Join(err, exited)
}

// Kill ends the program at once, and waits until it is gone.
func (c *Child) Kill() error {
	select {
	case <-c.exited:
		return nil
	default:
	}
	if err := c.process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-c.exited
	return nil
}

// Terminate sends SIGTERM, and waits until the program is gone. It fails on Windows.
func (c *Child) Terminate() error {
	if err := c.process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-c.exited:
		return nil
	case <-time.After(patience):
		return errors.New("the program has not exited after SIGTERM")
	}
}

// Pause freezes the program. It fails on Windows.
func (c *Child) Pause() error { return freeze(c.process) }

// Resume thaws the program. It fails on Windows.
func (c *Child) Resume() error { return thaw(c.process) }
