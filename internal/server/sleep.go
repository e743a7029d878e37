package server

import "time"

// A lane has a goroutine only while it has work, and each such stretch is called a shift. A lane that has had
// no shift for inSightFor has slept. Anything may have happened to its server meanwhile, so it reads the
// identity anew, and relies on neither its old cluster time nor its old faults. Its look-up has lapsed by then,
// unless the watch has kept it fresh. That it saw the server admitted is void after MaxTTL.
//
// Sleeping is safe because no vote rests on a heartbeat: each reply is judged by itself. And the lane keeps
// what can speak against a server, namely which one it was and the last sample of its clock. That sample still
// shows a step which is beyond the drift of the whole sleep, and such a step counts as if it had just happened.
//
// The client also keeps the tokens, marks, limits, notes and size of the group that it has seen. Like a new
// client, it knows nothing of those that came and went while it slept.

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
