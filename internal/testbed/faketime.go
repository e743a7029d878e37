package testbed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const clockFile = "clock"

func findFaketime() (string, error) {
	for _, dir := range []string{"/usr/lib/*", "/usr/lib*", "/usr/local/lib"} {
		if found, _ := filepath.Glob(dir + "/faketime/libfaketime.so.1"); len(found) > 0 {
			return found[0], nil
		}
	}
	return "", fmt.Errorf("a steppable clock needs Linux and the faketime package: %w", errors.ErrUnsupported)
}

func (p *Process) prepareClock() error {
	library, err := findFaketime()
	if err != nil {
		return err
	}
	p.env = []string{
		// With libc ahead of jemalloc, libfaketime's start-up does not deadlock.
		"LD_PRELOAD=" + library + ":libc.so.6",
		"FAKETIME_TIMESTAMP_FILE=" + p.path(clockFile),
		"FAKETIME_NO_CACHE=1",
		"FAKETIME_DONT_FAKE_MONOTONIC=1",
	}
	return p.writeClockOffset()
}

// removeFaketimeState removes what libfaketime would have, had its process not been killed.
func removeFaketimeState(pid int) {
	_ = os.Remove(fmt.Sprint("/dev/shm/faketime_shm_", pid))
	_ = os.Remove(fmt.Sprint("/dev/shm/sem.faketime_sem_", pid))
}

// StepClock moves the server's wall clock by d, which may be negative.
// Steps add up, and outlast restarts.
func (p *Process) StepClock(d time.Duration) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.env == nil {
		return errors.New("StepClock needs a server started WithSteppableClock")
	}
	p.clockOffset += d
	return p.writeClockOffset()
}

// writeClockOffset renames the file into place, as the server reads it at any moment.
func (p *Process) writeClockOffset() error {
	draft := p.path(clockFile + ".new")
	if err := os.WriteFile(draft, fmt.Appendf(nil, "%+.6f\n", p.clockOffset.Seconds()), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, p.path(clockFile))
}
