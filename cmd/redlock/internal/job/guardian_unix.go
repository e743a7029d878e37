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

// lookEvery is how often the guardian notes the strays. Once we are killed, nothing shows whose they are.
const lookEvery = 200 * time.Millisecond

// guardian is a second process, which kills the command's family if we cannot: when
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
func (g *guardian) order(of lineage, killAt time.Time) {
	_ = g.orders.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = fmt.Fprintln(g.orders, of.group, of.session, of.adopter, killAt.UnixNano()) // without a guardian, we still keep the time ourselves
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
	orders := make(chan order)
	go readOrders(orders)
	if first, ok := <-orders; ok {
		f := family{lineage: first.lineage}
		watch(&f, first.killAt, orders)
		f.kill()
	}
	os.Exit(0)
}

type order struct {
	lineage
	killAt time.Time
}

// readOrders ends with the pipe.
func readOrders(orders chan<- order) {
	defer close(orders)
	for pipe := bufio.NewReader(os.Stdin); ; {
		var of lineage
		var killAt int64
		if _, err := fmt.Fscanln(pipe, &of.group, &of.session, &of.adopter, &killAt); err != nil {
			return
		}
		orders <- order{of, time.Unix(0, killAt)}
	}
}

// watch returns when the family must be killed.
func watch(f *family, killAt time.Time, orders <-chan order) {
	deadline, looks := time.NewTimer(time.Until(killAt)), time.Tick(lookEvery)
	for {
		select {
		case next, ok := <-orders:
			if !ok {
				return
			}
			deadline.Reset(time.Until(next.killAt))
		case <-looks:
			f.look()
		case <-deadline.C:
			return
		}
	}
}
