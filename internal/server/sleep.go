package server

import "time"

// A lane has a goroutine only in shifts, while it has work. One that nobody has used for long has
// slept, and begins like a new one. It keeps only what can speak against a server: its clock, and
// which one it was.

const (
	// A shift ends at its first idle moment after this long. A goroutine for each batch would
	// have to grow its stack each time.
	shift = 250 * time.Millisecond
	// inSightFor is how long what a lane has heard stands for the present. The heartbeat of a
	// client in use comes well within it.
	inSightFor = 15 * time.Second
)

// work is one shift of the lane's worker, or else its end.
func (l *Lane) work() {
	if l.ctx.Err() != nil {
		l.end()
		return
	}
	// A wake-up may come late, for what the last shift has served.
	if l.isEmpty() {
		return
	}
	l.mayRest.Store(false)
	defer time.AfterFunc(shift, l.endShift).Stop()
	l.run(!l.shiftEnded.Within(inSightFor))
	l.shiftEnded.Set(time.Now())
}

func (l *Lane) endShift() {
	l.mayRest.Store(true)
	Signal(l.kick)
}

// serveFirst serves the first batch of a lane that is new or has slept. The look-up runs beside
// the reading of the identity, and whatever is queued meanwhile joins the batch.
func (l *Lane) serveFirst(batch []*Op) error {
	l.witness.lose()
	l.witness.refusal = nil
	l.failure.Store(nil)
	l.lookUps.failure.Store(nil)

	identified := make(chan struct{})
	if l.shared.Movable && !l.shared.BestEffort && l.Opened == nil {
		l.lookUps.startEarly(identified)
	}
	err := l.identify(nil)
	close(identified)
	if err != nil {
		return l.giveUp(batch, err)
	}
	batch, _, _ = l.take(batch)
	return l.serve(batch, nil)
}
