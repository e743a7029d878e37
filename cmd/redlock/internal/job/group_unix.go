//go:build unix

package job

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Interrupts are the signals that end a wait for the lock, and that a running command is given.
var Interrupts = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2}

// ShellVariable names the user's shell.
const ShellVariable = "SHELL"

// Shell returns the command that runs a line of script, as flock chooses it. shell may be empty.
func Shell(shell, script string) []string {
	return []string{cmp.Or(shell, "/bin/sh"), "-c", script}
}

// group is the command's process group.
type group struct {
	family
	id       int // the command's pid; 0 until it has started
	command  *os.Process
	guardian *guardian
	terminal terminal
	exited   chan int

	// Set by reap: why the command is stopped (0 once attended to), and that it died of INT.
	stoppedBy   atomic.Int32
	interrupted atomic.Bool
	forwarded   bool // an INT came through us, and so not from the keyboard to the command alone
}

func newGroup() (*group, error) {
	session, err := unix.Getsid(0)
	if err != nil {
		return nil, err
	}
	g := &group{exited: make(chan int, 1)}
	g.lineage = lineage{session: session, adopter: adopter(session)}
	g.guardian, err = startGuardian()
	return g, err
}

func (g *group) start(cmd *exec.Cmd, killAt time.Time, signals chan os.Signal) error {
	g.terminal = openTerminal()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if g.terminal.interactive() {
		cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, g.terminal.fd
	}
	bindToParent(cmd.SysProcAttr)
	signal.Notify(signals, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH)
	command, err := startLikeExecvp(cmd)
	if err == nil {
		g.command, g.id, g.group = command, command.Pid, command.Pid
		g.killAt(killAt)
		go g.reap(signals)
	}
	// Only now, as the command would inherit it. Neither the terminal nor a closed
	// stderr may stop the one who renews the lock.
	signal.Ignore(unix.SIGTTOU, unix.SIGTTIN, unix.SIGPIPE)
	if err != nil && cmd.SysProcAttr.Foreground {
		g.terminal.give(unix.Getpgrp()) // it is taken before the exec that failed
	}
	return err
}

// reap waits for the command, and for orphans, which as zombies would keep the group
// from being empty. It ends with our last child.
func (g *group) reap(wake chan<- os.Signal) {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return
		case pid != g.id:
		case status.Stopped():
			g.stoppedBy.Store(int32(status.StopSignal()))
			select {
			case wake <- unix.SIGCHLD:
			default:
			}
		case status.Signaled():
			g.interrupted.Store(status.Signal() == unix.SIGINT)
			g.exited <- 128 + int(status.Signal())
		default:
			g.exited <- status.ExitStatus()
		}
	}
}

// attend does job control, and forwards a signal of ours, which may be nil.
func (g *group) attend(sig os.Signal, announceSuspension func()) {
	switch sig {
	case nil, unix.SIGCHLD:
		g.attendToStop()
	case unix.SIGTSTP:
		if underJobControl() {
			g.signalGroup(unix.SIGSTOP)
			g.terminal.takeFrom(g.id)
			announceSuspension()
			_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
		}
	case unix.SIGCONT:
		if g.terminal.interactive() {
			g.terminal.give(g.id)
		}
		g.resume()
	default:
		g.forwarded = g.forwarded || sig == unix.SIGINT
		g.forward(sig.(syscall.Signal))
	}
}

// forward leaves it to the command how its workers end. But what a terminal sends is for the
// whole job: in a pipeline, we get Ctrl-C in its place, and a shell alone would not act on it.
func (g *group) forward(sig syscall.Signal) {
	fromTerminal := sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGWINCH
	if fromTerminal && g.terminal.ownedBy(unix.Getpgrp()) {
		g.signalGroup(sig)
		return
	}
	_ = g.command.Signal(sig) // it may just have exited
}

func (g *group) attendToStop() {
	switch syscall.Signal(g.stoppedBy.Load()) {
	case unix.SIGTTIN, unix.SIGTTOU:
		if g.terminal.ownedBy(unix.Getpgrp()) {
			g.terminal.give(g.id)
			g.resume()
		}
	case unix.SIGTSTP:
		g.stoppedBy.Store(0)
		switch {
		case !g.terminal.ownedBy(g.id): // not from the keyboard: the sender will resume it
		case underJobControl():
			_ = unix.Kill(0, unix.SIGTSTP) // the shell waits for our whole group to stop
		default:
			g.resume()
		}
	}
}

func (g *group) resume() {
	g.stoppedBy.Store(0)
	g.signalGroup(unix.SIGCONT)
}

func (g *group) terminate() { g.signalAll(unix.SIGTERM, unix.SIGCONT) }

func (g *group) killAt(t time.Time) {
	if g.id != 0 {
		g.guardian.order(g.lineage, t)
	}
}

func (g *group) close() {
	g.guardian.dismiss()
	if g.id != 0 && g.terminal.takeFrom(g.id) && g.interrupted.Load() && !g.forwarded {
		_ = unix.Kill(0, unix.SIGINT) // Ctrl-C was meant for a calling script too
	}
}
