package fleet

import (
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/server"
)

// alarm is one timer for many rounds, which wakes each for its first review of whether to go on waiting. Nearly
// all are sealed before that, and a timer and a select for each would take a tenth of a busy client's time.
type alarm struct {
	last atomic.Pointer[sleeper] // a stack; the first one on it starts the timer
}

// sleeper is a round's entry in the alarm. It has only the round's channel, so that the alarm does not keep the
// round in memory.
type sleeper struct {
	wake chan struct{}
	next *sleeper
}

// set has wake signalled within reviewEvery.
func (a *alarm) set(wake chan struct{}) {
	s := &sleeper{wake: wake, next: a.last.Load()}
	for !a.last.CompareAndSwap(s.next, s) {
		s.next = a.last.Load()
	}
	if s.next == nil {
		time.AfterFunc(reviewEvery, a.ring)
	}
}

func (a *alarm) ring() {
	for s := a.last.Swap(nil); s != nil; s = s.next {
		server.Signal(s.wake)
	}
}
