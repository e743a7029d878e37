package quorum

import (
	"sync/atomic"
	"time"
)

// Alarm is one timer for many rounds. Nearly all of them are sealed before their
// first review, and a timer and a select for each would cost more than the round.
// The zero value is ready.
type Alarm struct {
	sleepers atomic.Pointer[sleeper] // a stack; the first one on it starts the timer
}

type sleeper struct {
	wake chan struct{} // has room for one signal, which may be a stale one
	next *sleeper
}

func (s *sleeper) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (a *Alarm) add(s *sleeper) {
	for {
		top := a.sleepers.Load()
		if s.next = top; a.sleepers.CompareAndSwap(top, s) {
			if top == nil {
				time.AfterFunc(reviewEvery, a.ring)
			}
			return
		}
	}
}

func (a *Alarm) ring() {
	for s := a.sleepers.Swap(nil); s != nil; {
		next := s.next
		s.next = nil // or a round that is kept would keep all before it
		s.signal()
		s = next
	}
}

// Doze is a cheap start to Wait, and may be called once. It waits until the round
// is sealed, or for a few milliseconds at most, and reports whether it is sealed.
func (r *Round[T]) Doze(alarm *Alarm) bool {
	if !r.sealed.Load() {
		alarm.add(&r.sleeper)
		<-r.sleeper.wake
	}
	return r.sealed.Load()
}
