//go:build unix

package job

import (
	"cmp"
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// probeEvery is how soon the guardian forgets a group that has become empty. Its id may then be
// given to another group, which must not be killed when a long deadline passes.
const probeEvery = 200 * time.Millisecond

// ServeIfGuardian must come first in main. It does not return in a process that was
// started as a guardian.
func ServeIfGuardian() {
	if os.Args[0] != guardianName || len(os.Args) != 2 {
		return
	}
	if socket, err := strconv.Atoi(os.Args[1]); err == nil {
		unix.CloseOnExec(socket)
		serve(os.NewFile(uintptr(socket), "redlock"))
	}
	os.Exit(0)
}

// serve is the guardian's life. Its goroutines end with the process.
func serve(socket *os.File) {
	outlastSignals()
	hideFromKillByName()
	adoptOrphans()
	orders, reports := make(chan order), gob.NewEncoder(socket)
	go readOrders(gob.NewDecoder(socket), orders)
	// A report fails only if redlock is gone, and then the orders end too.
	tell := func(r report) { _ = reports.Encode(r) }
	tell(report{})

	first, ok := <-orders
	if !ok {
		return
	}
	command, err := first.Start.start()
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		tell(report{Failure: cmp.Or(errno, unix.EINVAL)})
		return
	}
	tell(report{Pid: command.Pid})
	reaped := make(chan struct{})
	go func() {
		defer close(reaped)
		reapFamily(command.Pid, tell)
	}()

	f := family{group: command.Pid, ancestor: identify(os.Getpid())}
	obey(&f, command, first.KillAt, orders)
	f.kill()
	select {
	case <-reaped:
	case <-time.After(reaping):
	}
}

// outlastSignals catches what may be sent to all processes of a service, and drops it.
// If it ignored them, the command would inherit that.
func outlastSignals() {
	dropped := make(chan os.Signal, 1)
	signal.Notify(dropped, unix.SIGTSTP)
	NotifyInterrupts(dropped)
}

// readOrders ends with the socket.
func readOrders(socket *gob.Decoder, orders chan<- order) {
	defer close(orders)
	for {
		var next order
		if err := socket.Decode(&next); err != nil {
			return
		}
		orders <- next
	}
}

// start gives the command a process group of its own.
func (l *launch) start() (*os.Process, error) {
	cmd := &exec.Cmd{Path: l.Path, Args: l.Args, Env: l.Env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if l.Foreground {
		cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, openTerminal().fd
	}
	bindToParent(cmd.SysProcAttr)
	return startLikeExecvp(cmd)
}

// reapFamily reports what happens to the command, and waits for its orphans too. It ends with the last of them.
func reapFamily(command int, tell func(report)) {
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return
		case pid != command:
		case status.Stopped():
			tell(report{Status: status})
		default:
			command = 0 // an orphan may get the same pid
			tell(report{Status: status, Childless: childless()})
		}
	}
}

// obey returns when the family must be killed.
func obey(f *family, command *os.Process, killAt time.Time, orders <-chan order) {
	deadline := time.NewTimer(time.Until(killAt))
	probes := time.Tick(probeEvery)
	for {
		select {
		case next, ok := <-orders:
			switch {
			case !ok:
				return
			case next.Signal != 0:
				_ = command.Signal(next.Signal) // it may just have exited
			default:
				f.sparesDaemons = next.SpareDaemons
				deadline.Reset(time.Until(next.KillAt))
			}
		case <-probes:
			f.signalGroup(0)
		case <-deadline.C:
			return
		}
	}
}
