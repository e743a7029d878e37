//go:build unix

package job

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// guardianName is the argv[0] that makes this program a guardian.
const guardianName = "redlock-guardian"

// guardian is a second process, which kills the command's group if we cannot: when
// its pipe closes because we were killed, or its deadline passes because we are stopped.
type guardian struct {
	process *os.Process
	orders  *os.File
}

func startGuardian() (*guardian, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	// In a session of its own, nothing that is sent to our group or terminal reaches it.
	cmd := exec.Cmd{Path: self, Args: []string{guardianName}, Stdin: theirs, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if err := cmd.Start(); err != nil {
		_ = ours.Close()
		return nil, err
	}
	return &guardian{process: cmd.Process, orders: ours}, nil
}

// order replaces the deadline. It is in wall time, which both processes can read, and
// which matters only until the guardian has set its timer.
func (g *guardian) order(group int, killAt time.Time) {
	_ = g.orders.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = fmt.Fprintln(g.orders, group, killAt.UnixNano()) // without a guardian, we still keep the time ourselves
}

func (g *guardian) dismiss() {
	_ = g.process.Kill()
	_, _ = g.process.Wait()
	_ = g.orders.Close()
}

// ServeIfGuardian must come first in main. It does not return in a process that was
// started as a guardian.
func ServeIfGuardian() {
	if os.Args[0] != guardianName {
		return
	}
	var group int
	var killAt int64
	strike := func(group int) {
		if group > 1 {
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
		os.Exit(0)
	}
	stop := func() bool { return true }
	for orders := bufio.NewReader(os.Stdin); ; {
		if _, err := fmt.Fscanln(orders, &group, &killAt); err != nil {
			strike(group)
		}
		stop()
		target := group
		stop = time.AfterFunc(time.Until(time.Unix(0, killAt)), func() { strike(target) }).Stop
	}
}
