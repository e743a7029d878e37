//go:build unix

package job

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// guardianName is the argv[0] that makes this program a guardian.
const guardianName = "redlock-guardian"

var errGuardianGone = errors.New(guardianName + " has ended")

// guardian is a second process, which kills the command's family if we cannot: when
// its socket closes because we were killed, or its deadline passes because we are stopped.
//
// It is also the command's parent, and adopts the command's orphans. So the family is exactly
// its descendants, whatever groups and sessions they have made. If we were the parent, our
// death would give the orphans to init, and nothing would show any more whose they were.
//
// This is our end of it. Its own is in serve_unix.go.
type guardian struct {
	process *os.Process
	socket  *os.File
	orders  *gob.Encoder
	reports *gob.Decoder
	gone    chan struct{} // closed once it has been reaped
}

func startGuardian() (*guardian, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	// In a group of its own, nothing that is sent to ours reaches it. It stays in our
	// session, since the command must be in that to use the terminal.
	cmd := exec.Cmd{Path: self, Args: []string{guardianName, strconv.Itoa(theirs)}, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err = cmd.Start()
	_ = unix.Close(theirs)
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	g := &guardian{process: cmd.Process, socket: ours, orders: gob.NewEncoder(ours), reports: gob.NewDecoder(ours), gone: make(chan struct{})}
	go g.reap()
	if _, ready := g.nextReport(); !ready {
		g.dismiss()
		return nil, errGuardianGone
	}
	return g, nil
}

// socketPair leaves the guardian's end to be inherited under the number that it has.
// exec.Cmd.ExtraFiles would put it in the place of a descriptor 3 that is meant for the command.
func socketPair() (ours *os.File, theirs int, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, 0, err
	}
	unix.CloseOnExec(ends[0])
	_ = unix.SetNonblock(ends[0], true) // failing that, writes have no deadline
	return os.NewFile(uintptr(ends[0]), guardianName), ends[1], nil
}

// reap waits for the guardian, and for any other child that we have inherited or adopted.
// As a zombie, that could keep the family from being empty. It ends with our last child.
func (g *guardian) reap() {
	for running := true; ; {
		pid, err := unix.Wait4(-1, nil, 0, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if running && (err != nil || pid == g.process.Pid) {
			running = false
			close(g.gone)
		}
		if err != nil {
			return
		}
	}
}

// start has the guardian start the command, and returns its pid.
func (g *guardian) start(command launch, killAt time.Time) (pid int, err error) {
	if err := g.orders.Encode(order{Start: &command, KillAt: killAt}); err != nil {
		return 0, fmt.Errorf("%w: %w", errGuardianGone, err)
	}
	answer, ok := g.nextReport()
	switch {
	case !ok:
		return 0, errGuardianGone
	case answer.Failure != 0:
		return 0, &fs.PathError{Op: "fork/exec", Path: command.Path, Err: answer.Failure}
	}
	return answer.Pid, nil
}

// send never waits long, as we keep the time ourselves if the guardian is stopped.
func (g *guardian) send(o order) {
	_ = g.socket.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_ = g.orders.Encode(o)
}

// nextReport fails once the guardian has ended.
func (g *guardian) nextReport() (r report, ok bool) {
	err := g.reports.Decode(&r)
	return r, err == nil
}

// dismiss ends the guardian without its killing anything.
func (g *guardian) dismiss() {
	select {
	case <-g.gone: // its pid may be another's by now
	default:
		_ = g.process.Kill()
		<-g.gone
	}
	_ = g.socket.Close()
}
