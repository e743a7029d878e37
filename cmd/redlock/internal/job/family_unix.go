//go:build unix

package job

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// killRounds bounds the chase of strays that fork while they are killed.
const killRounds = 10

// lineage is what the command's processes are recognised by.
type lineage struct {
	group   int // 0 before the start, and once seen empty: its id may then be reused
	session int
	adopter int // the process whose children in the session are all the command's, or 0
}

// family is all that must end with the lock: the command's group, and its strays.
type family struct {
	lineage
	strays strays
}

// look brings the family up to date, and returns its members outside the group.
func (f *family) look() []process {
	f.signalGroup(0)
	return f.strays.find(f.lineage)
}

func (f *family) signalGroup(sig syscall.Signal) {
	if f.group > 1 && errors.Is(unix.Kill(-f.group, sig), unix.ESRCH) {
		f.group = 0
	}
}

// signalAll looks first, while the parents that show a stray's descent are alive.
func (f *family) signalAll(signals ...syscall.Signal) (hadStrays bool) {
	found := f.look()
	for _, sig := range signals {
		f.signalGroup(sig)
		for _, p := range found {
			p.signal(sig)
		}
	}
	return len(found) > 0
}

func (f *family) kill() {
	// The second round is for one that left the group between the look and the signal.
	for round := range killRounds {
		if !f.signalAll(unix.SIGKILL) && round > 0 {
			return
		}
	}
}

// empty looks twice, as one look misses a process whose parent forks it and exits meanwhile.
func (f *family) empty() bool {
	for range 2 {
		if f.signalGroup(0); f.group != 0 || len(f.look()) > 0 {
			return false
		}
	}
	return true
}
