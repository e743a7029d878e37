package server

import (
	"time"

	"github.com/quorate/quorate/clock"
)

// checkClock takes a reading of the server's clock, and returns why this client
// distrusts the server now, or nil.
func (w *witness) checkClock(serverTime time.Duration, sent, received time.Time) error {
	s := w.shared
	step, stepped := w.clock.Observe(sampleOf(serverTime, sent, received), s.Drift)
	w.trust.LastHeard = received
	w.offset.Store(int64(w.clock.Offset()))
	// A best-effort lane does not know who answers, so it cannot tell a step from another server's clock.
	if stepped && !s.BestEffort {
		small := w.trust.NoteStep(step, received, &s.Settings)
		s.OnStep(s.Index, step, small)
	}
	return w.trust.Distrust(sent)
}

func sampleOf(serverTime time.Duration, sent, received time.Time) clock.Sample {
	return clock.Sample{Sent: Monotonic(sent), Received: Monotonic(received), Master: serverTime, Wall: time.Duration(received.UnixNano())}
}
