//go:build unix

package job

import (
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal is the controlling terminal. Without one, fd is -1 and nobody owns it.
type terminal struct{ fd int }

func openTerminal() terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return terminal{-1}
	}
	return terminal{fd}
}

// interactive reports whether the command should have the terminal before it asks. In a
// pipeline it should not, as a pager beside us needs it.
func (t terminal) interactive() bool {
	return t.ownedBy(unix.Getpgrp()) && term.IsTerminal(unix.Stdin) && term.IsTerminal(unix.Stdout)
}

func (t terminal) ownedBy(group int) bool {
	owner, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return err == nil && owner == group
}

func (t terminal) give(group int) { _ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) }

func (t terminal) takeFrom(group int) (had bool) {
	had = t.ownedBy(group)
	if had {
		t.give(unix.Getpgrp())
	}
	return had
}

// underJobControl reports whether a shell could resume us. None is above the group
// that leads its session, as with `ssh -t host redlock run`.
func underJobControl() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != unix.Getpgrp()
}
