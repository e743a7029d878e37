package fleet

import (
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/server"
)

// alarm is one timer for the first review of many rounds. Nearly all are sealed before
// it, and a timer and a select for each would take a tenth of a busy client's time.
type alarm struct {
	last atomic.Pointer[sleeper] // a stack; the first one on it starts the timer
}

// sleeper is apart from its round, which the alarm must not keep in memory.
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
