//go:build unix

package job

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// killRounds bounds the chase of strays that fork while they are killed.
const killRounds = 10

// family is all that must end with the lock: the command's process group, and its strays,
// which are the descendants that have left the group. A daemon is a stray in another session.
type family struct {
	group int // 0 before the start, and once seen empty: its id may then be reused
	// Every descendant of ancestor is the command's, except for exempt, which is the guardian.
	ancestor, exempt process
	sparesDaemons    bool
	// The guardian has been left with no child, so there is no stray to look for.
	strayless bool
}

// kin is a process and its place.
type kin struct {
	process
	parent, group, session int
}

// look returns the strays that must end, and how many daemons are spared.
func (f *family) look() (strays []process, spared int) {
	if f.strayless {
		return nil, 0
	}
	session, _ := unix.Getsid(0) // it cannot fail for the caller itself
	for _, k := range descendants(f.ancestor) {
		switch {
		case k.process == f.exempt:
		case f.group != 0 && k.group == f.group:
		case f.sparesDaemons && k.session != session:
			spared++
		default:
			strays = append(strays, k.process)
		}
	}
	return strays, spared
}

func (f *family) signalGroup(sig syscall.Signal) {
	if f.group > 1 && errors.Is(unix.Kill(-f.group, sig), unix.ESRCH) {
		f.group = 0
	}
}

// signalAll begins with the group, as the search for strays takes time on a machine with many processes.
func (f *family) signalAll(signals ...syscall.Signal) (hadStrays bool) {
	for _, sig := range signals {
		f.signalGroup(sig)
	}
	strays, _ := f.look()
	for _, p := range strays {
		for _, sig := range signals {
			p.signal(sig)
		}
	}
	return len(strays) > 0
}

func (f *family) kill() {
	// The second round is for one that the first look missed, as its parent died meanwhile.
	for round := range killRounds {
		if !f.signalAll(unix.SIGKILL) && round > 0 {
			return
		}
	}
}

// empty looks twice, as one look misses a process whose parent forks it and exits meanwhile.
func (f *family) empty() bool {
	for range 2 {
		f.signalGroup(0)
		if f.group != 0 {
			return false
		}
		if strays, _ := f.look(); len(strays) > 0 {
			return false
		}
	}
	return true
}

func (f *family) daemonsLeft() int {
	_, spared := f.look()
	return spared
}
