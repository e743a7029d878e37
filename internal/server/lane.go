package server

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

const (
	// These bound how long a batch keeps a server busy; see ledger.Request.Weight.
	batchOps, batchWeight = 256, 1024
	// MaxBacklog bounds each queue of a lane. It leaves room for a renewal of each
	// of a few hundred thousand leases at once.
	MaxBacklog = 1 << 19

	firstBackoff, LongestBackoff = 2 * time.Millisecond, 100 * time.Millisecond
	// A call is overdue after this long, or four times the one before it.
	OverdueAfter = 25 * time.Millisecond
)

// Lane carries all of a client's operations to one server, in batches: one at
// a time, or to a distant server several that share no name. So a release never overtakes
// its acquire, and a silent server holds up few goroutines however many callers there are.
type Lane struct {
	LaneOptions
	shared  *Shared
	client  redis.UniversalClient
	ctx     context.Context    // ends the lane
	Stop    context.CancelFunc // it then passes what it has queued on to the one in its place
	worker  Worker
	kick    chan struct{} // wakes the worker while it waits
	mayRest atomic.Bool   // the worker's shift is over
	calling chan struct{} // has an entry during a call that is not one of several; see LendLink

	mu       sync.Mutex
	renewals []*Op // go first, but leave half of a batch to the others
	others   []*Op
	stopped  bool

	witness witness
	lookUps lookUps

	failure   atomic.Pointer[error] // of the last exchange
	overdueAt atomic.Int64          // monotonic; 0 between calls
	latency   atomic.Int64          // of the last call
	// connectedAt is when the lane last got ready for calls, on the monotonic clock. It
	// is Forever while it is getting ready, and 0 after a failure.
	connectedAt atomic.Int64

	// Only the lane's goroutine touches the rest.
	repeat      []*Op     // releases that failed, and go again at repeatAt
	openedSince time.Time // from before it first dialled
	repeatAt    time.Time
	shiftEnded  LastTime
	slowCalls   int       // in a row; see distant
	troubleAt   time.Time // with several batches in flight
}

// LaneOptions say where a lane's client comes from.
type LaneOptions struct {
	Addr     string // set only for a Cluster node
	Borrowed bool   // the client is the caller's, and is not closed
	Follows  *Lane  // the one that it takes the place of, or nil
	// Opened is set if the client has not dialled yet, so that its first connection can serve as a look-up. It
	// adds to that look-up what only the topology knows, such as what the Sentinels said.
	Opened func(safety.LookUp) safety.LookUp
	// Named is the look-up that has just named the server which the client is connected to, or nil.
	Named *safety.LookUp
}

// StartLane starts a lane. It does no I/O before the first operation.
func (s *Shared) StartLane(client redis.UniversalClient, o LaneOptions) *Lane {
	l := &Lane{LaneOptions: o, shared: s, client: client, kick: make(chan struct{}, 1), calling: make(chan struct{}, 1)}
	l.connectedAt.Store(int64(Forever))
	l.lookUps.lane = l
	if o.Named != nil {
		l.lookUps.accept(*o.Named)
	}
	l.witness.begin(s, o)
	l.Follows = nil // or all earlier lanes would stay in memory
	l.ctx, l.Stop = context.WithCancel(s.Ctx)
	l.lookUps.watcher.Start(l.ctx, &s.Running, l.lookUps.watch)
	l.worker.Start(l.ctx, &s.Running, l.work)
	return l
}

// Context ends when the lane does.
func (l *Lane) Context() context.Context { return l.ctx }

// Identity returns the server's identity while it is answering, or else nil.
func (l *Lane) Identity() *safety.Identity { return l.witness.identity.Load() }

// LastMet returns the last identity that the lane or an earlier one has read, or an empty one.
func (l *Lane) LastMet() *safety.Identity { return l.witness.lastMet.Load() }

// LastLookUp returns the last look-up that named any server, or nil.
func (l *Lane) LastLookUp() *safety.LookUp { return l.lookUps.last.Load() }

// Failure returns why the last exchange failed, or nil.
func (l *Lane) Failure() error { return orNil(l.failure.Load()) }

// Latency returns how long the last call took.
func (l *Lane) Latency() time.Duration { return time.Duration(l.latency.Load()) }

// Offset returns the offset of the server's clock from Monotonic while it is answering, or else 0.
func (l *Lane) Offset(now time.Time) time.Duration {
	if !l.witness.heard.WithinAt(inSightFor, now) {
		return 0
	}
	return time.Duration(l.witness.offset.Load())
}

// HeardWithin reports whether a script's reply has come less than d ago.
func (l *Lane) HeardWithin(d time.Duration) bool { return l.witness.heard.Within(d) }

// replaced reports whether the lane has ended because others serve its shards now.
func (l *Lane) replaced() bool { return l.ctx.Err() != nil && l.shared.Ctx.Err() == nil }

// Submit queues an operation. Its sink gets at least one reply, perhaps before Submit returns.
func (l *Lane) Submit(op *Op) {
	if op.Needless(l.shared.Index) {
		reply := neverHeld
		// The vote is not there, so nothing is sent. But the caller takes a confirmation to mean that this
		// master is ready for the next holder, and a silent one is not.
		if l.Silent() {
			reply = Reply{Err: ErrSilent}
		}
		l.shared.Deliver(op, reply)
		return
	}
	l.mu.Lock()
	queue := &l.others
	if op.Verb == ledger.VerbRenew {
		queue = &l.renewals
	}
	var err error
	switch {
	case l.stopped:
		err = ErrStopped
	case len(*queue) >= MaxBacklog:
		err = errBacklog
	default:
		*queue = append(*queue, op)
	}
	// An idle lane is woken by the first operation that no other follows.
	wakes := !op.Followed && (len(*queue) <= 1 || (*queue)[len(*queue)-2].Followed)
	l.mu.Unlock()

	if err != nil && l.replaced() {
		l.shared.Resubmit(op)
	} else if err != nil {
		l.shared.Deliver(op, Reply{Err: err})
	} else if wakes {
		Signal(l.kick)
		l.worker.Wake()
	}
}

// Silent reports whether the last exchange failed or the current one is overdue.
func (l *Lane) Silent() bool { return l.silentSince(time.Now()) }

func (l *Lane) silentSince(t time.Time) bool {
	overdueAt := l.overdueAt.Load()
	return l.failure.Load() != nil || overdueAt != 0 && int64(Monotonic(t)) > overdueAt
}

// run serves batches until the lane or the worker's shift ends.
func (l *Lane) run(hasSlept bool) {
	var batch []*Op
	backoff := firstBackoff
	for l.awaitWork() {
		// The callers that the last batch woke are about to submit again. Letting them
		// run first fills the batch, and costs a lone caller nothing.
		if len(batch) > 1 {
			runtime.Gosched()
		}
		var renewals, others int
		var err error
		switch {
		case hasSlept:
			batch, renewals, others = l.take(nil)
			err, hasSlept = l.serveFirst(batch), false
		case l.distant():
			err = l.serveOverlapping()
		default:
			batch, renewals, others = l.take(batch[:0])
			err = l.serve(batch, nil)
			clear(batch)
		}
		if err == nil {
			backoff = firstBackoff
			continue
		}
		// What was queued before this failure shares it. What came since gets a
		// try of its own, as the server may be back.
		l.failQueued(renewals, others, err)
		Sleep(l.ctx, backoff)
		backoff = min(2*backoff, LongestBackoff)
	}
}

// end passes on or fails all that is left.
func (l *Lane) end() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.failQueued(MaxBacklog, MaxBacklog, ErrStopped)
	l.fail(l.repeat, ErrStopped)
	l.repeat = nil
	if !l.Borrowed {
		_ = l.client.Close() // fails only the second time
	}
}

// awaitWork returns true once something is queued, and false once the lane or the shift ends.
func (l *Lane) awaitWork() bool {
	for l.ctx.Err() == nil {
		l.resubmitDue()
		var repeatDue <-chan time.Time
		if len(l.repeat) > 0 {
			repeatDue = time.After(time.Until(l.repeatAt))
		}
		queued := !l.isEmpty()
		if queued || l.mayRest.Load() && len(l.repeat) == 0 {
			return queued
		}
		select {
		case <-l.kick:
		case <-repeatDue:
		case <-l.ctx.Done():
		}
	}
	return false
}

func (l *Lane) isEmpty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.renewals)+len(l.others) == 0
}

func (l *Lane) resubmitDue() {
	if len(l.repeat) == 0 || time.Now().Before(l.repeatAt) {
		return
	}
	ops := l.repeat
	l.repeat = nil
	for _, op := range ops {
		l.shared.Resubmit(op)
	}
}

// take moves the next batch out of the queues, and says how much stays in each.
func (l *Lane) take(batch []*Op) (taken []*Op, renewals, others int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	weight := 0
	fill := func(queue *[]*Op, mostOps, mostWeight int) {
		n := 0
		for ; n < len(*queue) && len(batch) < mostOps && weight < mostWeight; n++ {
			batch, weight = append(batch, (*queue)[n]), weight+(*queue)[n].Weight()
		}
		dropFront(queue, n)
	}
	fill(&l.renewals, batchOps/2, batchWeight/2)
	fill(&l.others, batchOps, batchWeight)
	fill(&l.renewals, batchOps, batchWeight)
	return batch, len(l.renewals), len(l.others)
}

// dropFront keeps a small queue's memory for reuse, and lets a large one's go.
func dropFront(queue *[]*Op, n int) {
	if cap(*queue) <= 4*batchOps {
		*queue = slices.Delete(*queue, 0, n)
		return
	}
	clear((*queue)[:n])
	*queue = (*queue)[n:]
	if len(*queue) == 0 {
		*queue = nil
	}
}

func (l *Lane) failQueued(renewals, others int, err error) {
	l.mu.Lock()
	renewals, others = min(renewals, len(l.renewals)), min(others, len(l.others))
	failed := slices.Concat(l.renewals[:renewals], l.others[:others])
	dropFront(&l.renewals, renewals)
	dropFront(&l.others, others)
	l.mu.Unlock()
	l.fail(failed, err)
}

// fail answers operations with err. A release of a vote that may stand is also repeated.
func (l *Lane) fail(ops []*Op, err error) {
	for _, op := range ops {
		if l.replaced() {
			l.shared.Resubmit(op)
			continue
		}
		l.shared.Deliver(op, Reply{Err: err})
		l.repeatIfOwed(op)
	}
}

// repeatIfOwed keeps a release for another try, unless its vote cannot be there or has expired. It reports
// whether it has kept it.
func (l *Lane) repeatIfOwed(op *Op) (kept bool) {
	if !op.Owed(l.shared.Index) || len(l.repeat) >= MaxBacklog || !time.Now().Before(op.Expires) {
		return false
	}
	l.repeat = append(l.repeat, op)
	if len(l.repeat) == 1 {
		l.repeatAt = time.Now().Add(LongestBackoff)
	}
	return true
}
