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

// interrupts are the signals that end a wait for the lock, and that a running command is given.
var interrupts = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2}

// ShellVariable names the user's shell.
const ShellVariable = "SHELL"

// Shell returns the command that runs a line of script, as flock chooses it. shell may be empty.
func Shell(shell, script string) []string {
	return []string{cmp.Or(shell, "/bin/sh"), "-c", script}
}

// lastSignal is the highest number that a signal has on Linux.
const lastSignal = 64

// group is the command's process group. Forwarded signals and Ctrl-Z do not reach processes that have
// left it. If the guardian is killed, the exit status is 137.
type group struct {
	family
	id       int // the command's pid; 0 until it has started
	guardian *guardian
	terminal terminal
	exited   chan exit

	// Set by listen: why the command is stopped (0 once attended to), and that it died of INT.
	stoppedBy   atomic.Int32
	interrupted atomic.Bool
	forwarded   bool // an INT came through us, and so not from the keyboard to the command alone
	toldToStop  bool // an INT, QUIT or TERM came through us
}

func newGroup() (*group, error) {
	// Going by our own descendants finds the family even if the guardian is killed. But a child
	// that we have inherited through exec is not the command's, nor are the orphans that the
	// first process of a container gets. Then only the guardian's descendants will do.
	allAreTheCommands := childless() && os.Getpid() != 1
	guardian, err := startGuardian()
	if err != nil {
		return nil, err
	}
	g := &group{guardian: guardian, exited: make(chan exit, 1)}
	g.exempt = identify(guardian.process.Pid)
	g.ancestor = g.exempt
	if allAreTheCommands {
		adoptOrphans()
		g.ancestor = identify(os.Getpid())
	}
	return g, nil
}

func (g *group) start(cmd *exec.Cmd, killAt time.Time, signals chan os.Signal) error {
	if cmd.Err != nil {
		return cmd.Err
	}
	g.terminal = openTerminal()
	foreground := g.terminal.interactive()
	signal.Notify(signals, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH)
	// Neither the terminal nor a closed stderr may stop the one who renews the lock.
	// The guardian runs already, so the command does not inherit this.
	signal.Ignore(unix.SIGTTOU, unix.SIGTTIN, unix.SIGPIPE)
	pid, err := g.guardian.start(launch{Path: cmd.Path, Args: cmd.Args, Env: cmd.Env, Foreground: foreground}, killAt)
	if err != nil {
		if foreground {
			g.terminal.give(unix.Getpgrp()) // it is taken before the exec that failed
		}
		if errors.Is(err, errGuardianGone) {
			g.kill() // it may have started the command first
		}
		return err
	}
	g.id, g.group = pid, pid
	go g.listen(signals)
	return nil
}

// listen passes on the guardian's reports. It ends with the command, or with the guardian.
func (g *group) listen(wake chan<- os.Signal) {
	for {
		switch news, ok := g.guardian.nextReport(); {
		case !ok:
			<-g.guardian.gone // only then have its children come to us
			g.exited <- exit{status: 128 + int(unix.SIGKILL), unguarded: true}
			return
		case news.Status.Stopped():
			g.stoppedBy.Store(int32(news.Status.StopSignal()))
			select {
			case wake <- unix.SIGCHLD:
			default:
			}
		case news.Status.Signaled():
			g.interrupted.Store(news.Status.Signal() == unix.SIGINT)
			g.exited <- exit{status: 128 + int(news.Status.Signal()), childless: news.Childless}
			return
		default:
			g.exited <- exit{status: news.Status.ExitStatus(), childless: news.Childless}
			return
		}
	}
}

// settle decides what may outlive a command that has exited while it had the lock.
//
// A job may start a daemon on purpose, as a deploy script does, and nothing tells that from a
// worker which it waits for. So the way in which the command ended decides. One that ended by
// itself has waited for all that it meant to. One that was cut short has not, and its worker
// would go on under the next holder. A shell passes on its child's death as 128 + the signal.
func (g *group) settle(end exit) {
	killed := end.status > 128 && end.status <= 128+lastSignal
	g.sparesDaemons = !killed && !g.toldToStop
	g.strayless = end.childless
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
		g.toldToStop = g.toldToStop || sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGTERM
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
	g.guardian.send(order{Signal: sig})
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
		g.guardian.send(order{KillAt: t, SpareDaemons: g.sparesDaemons})
	}
}

func (g *group) close() {
	g.guardian.dismiss()
	if g.id != 0 && g.terminal.takeFrom(g.id) && g.interrupted.Load() && !g.forwarded {
		_ = unix.Kill(0, unix.SIGINT) // Ctrl-C was meant for a calling script too
	}
}
