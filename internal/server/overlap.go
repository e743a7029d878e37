package server

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"time"
)

// With one batch at a time, a caller far from the server would wait for another's round trip before its own. So
// there a lane keeps several batches in flight, each on a connection of the client's pool. Two connections keep
// no order between them, so batches that share a name never fly together.
//
// Only the calls themselves have goroutines. The lane's goroutine does all the rest, and after any failure it
// goes back to sending one batch at a time.

const (
	maxFlights = 8
	// A server is distant after slowCallsInARow calls that each took over slowCall. A
	// near one gains more from full batches.
	slowCall, slowCallsInARow = time.Millisecond, 16
	// After trouble, calls go one at a time for a while: the server may take no further connection.
	overlapPause = time.Second
)

func (l *Lane) noteLatency(took time.Duration) {
	l.latency.Store(int64(took))
	l.slowCalls++
	if took < slowCall {
		l.slowCalls = 0
	}
}

func (l *Lane) distant() bool {
	return l.slowCalls >= slowCallsInARow && l.Identity() != nil && l.ctx.Err() == nil && time.Since(l.troubleAt) > overlapPause
}

// flights is the state of serveOverlapping.
type flights struct {
	lane   *Lane
	flying []*exchange // the oldest first
	landed chan *exchange
	busy   map[string]bool // the keys in flight
	held   []*Op           // taken from the queues, but waiting for one of those keys

	left    [][]*Op // batches for serve; no other is sent once there is one
	trouble error   // the first failure
}

// serveOverlapping serves the queues until they are empty, or there is trouble.
func (l *Lane) serveOverlapping() (err error) {
	f := flights{lane: l, landed: make(chan *exchange, maxFlights), busy: map[string]bool{}}
	for f.launchAll(); len(f.flying) > 0; f.launchAll() {
		l.expectReply(f.flying[0].sent)
		select {
		case x := <-f.landed:
			f.land(x)
		case <-l.kick:
		}
	}
	l.overdueAt.Store(0)
	l.putBack(f.held)
	for _, batch := range f.left {
		if err != nil {
			l.fail(batch, err)
		} else {
			err, f.trouble = l.serve(batch, f.trouble), nil
		}
	}
	return err
}

func (l *Lane) putBack(ops []*Op) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.others = slices.Insert(l.others, 0, ops...)
}

// HasDeadPool reports whether the lane's last call timed out, and its pool has more connections from batches
// that were in flight together. Each of those would take a whole timeout to fail too, so a new client is
// quicker.
func (l *Lane) HasDeadPool() bool {
	return !l.Borrowed && errors.Is(l.Failure(), os.ErrDeadlineExceeded) && l.hasIdleConnection()
}

func (f *flights) launchAll() {
	l := f.lane
	l.resubmitDue()
	for len(f.flying) < maxFlights && f.left == nil && l.distant() {
		batch := f.takeFree()
		if len(batch) == 0 {
			return
		}
		if slices.ContainsFunc(batch, rereads) {
			f.left = append(f.left, batch)
			return
		}
		l.lookUps.refresh(l.Identity(), batch)
		f.launch(l.dropObsolete(batch))
	}
}

// takeFree returns the next batch. It holds back each operation that shares a name with one in flight, or with
// an earlier one that is held back.
func (f *flights) takeFree() (free []*Op) {
	waiting := f.held
	if len(waiting) < batchOps {
		taken, _, _ := f.lane.take(nil)
		waiting = append(waiting, taken...)
	}
	f.held = nil
	weight, behindHeld := 0, map[string]bool{}
	for _, op := range waiting {
		behind := slices.ContainsFunc(op.Keys, func(key string) bool { return f.busy[key] || behindHeld[key] })
		if !behind && len(free) < batchOps && weight < batchWeight {
			free, weight = append(free, op), weight+op.Weight()
			continue
		}
		f.held = append(f.held, op)
		for _, key := range op.Keys {
			behindHeld[key] = true
		}
	}
	return free
}

func (f *flights) launch(batch []*Op) {
	if len(batch) == 0 {
		return
	}
	l := f.lane
	x := new(l.newExchange(batch, false))
	f.markBusy(batch, true)
	f.flying, x.sent = append(f.flying, x), time.Now()
	l.shared.Running.Go(func() {
		x.err = l.exec(x.pipe)
		x.received = time.Now()
		f.landed <- x
	})
}

func (f *flights) land(x *exchange) {
	l := f.lane
	f.flying = slices.DeleteFunc(f.flying, func(other *exchange) bool { return other == x })
	f.markBusy(x.batch, false)
	if x.err == nil {
		l.noteLatency(x.received.Sub(x.sent))
	}
	again, err := l.finish(x)
	if len(again) > 0 {
		if f.trouble == nil {
			f.trouble = err
		}
		f.left, l.troubleAt = append(f.left, again), time.Now()
	}
	if len(x.batch) > 1 {
		runtime.Gosched() // as in run
	}
}

func (f *flights) markBusy(batch []*Op, busy bool) {
	for _, op := range batch {
		for _, key := range op.Keys {
			if busy {
				f.busy[key] = true
			} else {
				delete(f.busy, key)
			}
		}
	}
}
