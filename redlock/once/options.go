package once

import (
	"time"

	"github.com/quorate/quorate/redlock"
)

// DefaultFor is how long an occasion stays finished without [For].
const DefaultFor = 24 * time.Hour

// Option configures one call of [Do]. It is no [redlock.LockOption], some of which would let
// several callers run the job, or keep one from taking over. The zero value changes nothing.
type Option struct {
	keep *time.Duration
	lock redlock.LockOption
}

// For sets how long the occasion stays finished after the job's success, from a second to 366 days.
func For(d time.Duration) Option { return Option{keep: &d} }

// WaitAtMost bounds the wait, and not the job. When the time is up the error is [redlock.ErrHeld] or
// [redlock.ErrNoQuorum]. The job has then not succeeded yet, and this caller will not take it over.
func WaitAtMost(d time.Duration) Option { return Option{lock: redlock.WaitAtMost(d)} }

// HoldAtMost ends the job's context after d, and lets the next caller take over from a job that hangs.
func HoldAtMost(d time.Duration) Option { return Option{lock: redlock.HoldAtMost(d)} }

// TTL sets how soon the next caller takes over from a process that has died. The default is the client's.
func TTL(d time.Duration) Option { return Option{lock: redlock.TTL(d)} }

// Label sets who is shown to run the job, or to have run it. The default is the host's name and
// the process id.
func Label(label string) Option { return Option{lock: redlock.Label(label)} }

type settings struct {
	keep        time.Duration
	lockOptions []redlock.LockOption
}

func newSettings(opts []Option) settings {
	s := settings{keep: DefaultFor}
	for _, opt := range opts {
		if opt.keep != nil {
			s.keep = *opt.keep
		}
		if opt.lock != nil {
			s.lockOptions = append(s.lockOptions, opt.lock)
		}
	}
	return s
}
