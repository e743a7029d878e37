//go:build unix

package job

import (
	"syscall"
	"time"
)

// order is what we tell the guardian. The first has Start and KillAt, and each later one has
// KillAt or Signal.
type order struct {
	Start *launch
	// KillAt replaces the deadline. It is in wall time, which both processes can read, and
	// which matters only until the guardian has set its timer.
	KillAt time.Time
	// SpareDaemons goes with KillAt, and says that the command has ended by itself.
	SpareDaemons bool
	// Signal is for the command alone.
	Signal syscall.Signal
}

// launch is the command to start.
type launch struct {
	Path       string
	Args, Env  []string
	Foreground bool // it gets the terminal
}

// report is what the guardian tells us. The first is empty, and says that it is ready. The
// second has Pid or Failure. Each later one has the command's new Status.
type report struct {
	Pid     int
	Failure syscall.Errno
	Status  syscall.WaitStatus
	// Childless says that the command has exited, and that the guardian has no other child.
	Childless bool
}
