package testbed

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

const (
	clockFile    = "clock"
	clockLibrary = "clock.so"
	// Valkey 9.1 reads the wall clock only once a millisecond, and counts on by its monotonic
	// clock in between. After twice that time, it cannot be using a reading from before a step.
	clockReadingLife = 2 * time.Millisecond
)

// Debian's Redis 8 and Valkey do not start under libfaketime, so this takes its place.
//
//go:embed preload/clock.c
var clockSource string

var compileClock = sync.OnceValues(func() ([]byte, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("a steppable clock needs Linux: %w", errors.ErrUnsupported)
	}
	dir, err := os.MkdirTemp("", "quorate-clock-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	library := filepath.Join(dir, clockLibrary)
	cc := exec.Command("cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-")
	cc.Stdin = strings.NewReader(clockSource)
	if output, err := cc.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("a steppable clock needs a C compiler: %w\n%s", err, output)
	}
	return os.ReadFile(library)
})

func (p *Process) prepareClock() error {
	library, err := compileClock()
	if err != nil {
		return err
	}
	p.env = []string{"LD_PRELOAD=" + p.path(clockLibrary), "QUORATE_CLOCK_FILE=" + p.path(clockFile)}
	// That thread sleeps until a time on the wall clock, and would spin after a step back.
	p.args = append(p.args, "--jemalloc-bg-thread", "no")
	return errors.Join(os.WriteFile(p.path(clockLibrary), library, 0o600), p.writeClockOffset())
}

// StepClock moves the server's wall clock by d, which may be negative. Every command
// that is sent afterwards sees the new time. Steps add up, and outlast restarts.
func (p *Process) StepClock(d time.Duration) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.env == nil {
		return errors.New("StepClock needs a server started WithSteppableClock")
	}
	p.clockOffset += d
	if err := p.writeClockOffset(); err != nil {
		return err
	}
	// Asking the server for its time would not do, since it may be paused or dead.
	time.Sleep(clockReadingLife)
	return nil
}

// writeClockOffset renames the file into place, as the server reads it at any moment.
func (p *Process) writeClockOffset() error {
	draft := p.path(clockFile + ".new")
	if err := os.WriteFile(draft, binary.NativeEndian.AppendUint64(nil, uint64(p.clockOffset)), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, p.path(clockFile))
}
