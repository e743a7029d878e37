package master

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// A batch keeps a server busy for about a millisecond.
	batchOps, batchKeys = 256, 1024
	// maxBacklog bounds each queue of a lane. It leaves room for a renewal of each
	// of a few hundred thousand leases at once.
	maxBacklog = 1 << 19

	firstBackoff, lastBackoff = 2 * time.Millisecond, 100 * time.Millisecond
	// A call is overdue after this long, or four times the one before it.
	overdueAfter = 25 * time.Millisecond
)

// lane carries all of a client's operations to one server, in batches, one batch
// at a time. So a release never overtakes its acquire, and a silent server holds
// up one goroutine however many callers there are.
type lane struct {
	master *Master
	client *redis.Client
	owned  bool            // the client is not the caller's
	addr   string          // of a Cluster node
	ctx    context.Context // ends the lane
	stop   context.CancelFunc
	kick   chan struct{}

	mu       sync.Mutex
	renewals []*Op // go first: a late renewal loses a lease, a late acquire only time
	others   []*Op
	stopped  bool

	identity  atomic.Pointer[Identity] // nil after any failure, until read anew
	failure   atomic.Pointer[error]    // of the last exchange
	overdueAt atomic.Int64             // monotonic; 0 between calls
	latency   atomic.Int64             // of the last call
	offset    atomic.Int64             // of the server's clock; 0 if unknown
	witness   witness
	// connectedAt is when the lane last got ready for calls, on the monotonic clock. It
	// is forever while it is getting ready, and 0 after a failure.
	connectedAt atomic.Int64

	// Only the lane's goroutine touches the rest.
	repeat   []*Op // releases that failed, and go again at repeatAt
	repeatAt time.Time
	trust    trust
	view     *View // of the last reply
	refusal  error // of writes, as of the last probe
	// The last shard that the server said had moved.
	movedShard int
	movedAt    time.Time
}

// startLane starts a lane, which closes its client at the end if it owns it.
func (m *Master) startLane(client *redis.Client, owned bool, inherited trust) *lane {
	l := &lane{master: m, client: client, owned: owned, kick: make(chan struct{}, 1), trust: inherited}
	l.connectedAt.Store(int64(forever))
	l.ctx, l.stop = context.WithCancel(m.ctx)
	m.running.Go(func() {
		if l.run(); owned {
			_ = client.Close() // fails only the second time
		}
	})
	return l
}

// replaced reports whether the lane has ended because others serve its shards now.
func (l *lane) replaced() bool { return l.ctx.Err() != nil && l.master.ctx.Err() == nil }

func (l *lane) submit(op *Op) {
	l.mu.Lock()
	queue := &l.others
	if op.verb == verbRenew {
		queue = &l.renewals
	}
	var err error
	switch {
	case l.stopped:
		err = ErrStopped
	case len(*queue) >= maxBacklog:
		err = errBacklog
	default:
		*queue = append(*queue, op)
	}
	first := len(*queue) == 1
	l.mu.Unlock()

	if err != nil && l.replaced() {
		l.master.Submit(op)
	} else if err != nil {
		l.master.deliver(op, Reply{Err: err})
	} else if first {
		select {
		case l.kick <- struct{}{}:
		default:
		}
	}
}

// silent reports whether the last exchange failed or the current one is overdue.
func (l *lane) silent() bool {
	overdueAt := l.overdueAt.Load()
	return l.failure.Load() != nil || overdueAt != 0 && int64(Monotonic(time.Now())) > overdueAt
}

func (l *lane) run() {
	var batch []*Op
	backoff := firstBackoff
	for l.awaitWork() {
		// The callers that the last batch woke are about to submit again. Letting them
		// run first fills the batch, and costs a lone caller nothing.
		if len(batch) > 1 {
			runtime.Gosched()
		}
		var renewals, others int
		batch, renewals, others = l.take(batch[:0])
		err := l.serve(batch)
		clear(batch)
		if err == nil {
			backoff = firstBackoff
			continue
		}
		// What was queued before this failure shares it. What came since gets a
		// try of its own, as the server may be back.
		l.failQueued(renewals, others, err)
		Sleep(l.ctx, backoff)
		backoff = min(2*backoff, lastBackoff)
	}

	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.failQueued(maxBacklog, maxBacklog, ErrStopped)
	l.fail(l.repeat, ErrStopped)
}

// awaitWork returns true once something is queued, or false when the lane ends.
func (l *lane) awaitWork() bool {
	for l.ctx.Err() == nil {
		var repeatDue <-chan time.Time
		if len(l.repeat) > 0 && !time.Now().Before(l.repeatAt) {
			l.resubmit()
		} else if len(l.repeat) > 0 {
			repeatDue = time.After(time.Until(l.repeatAt))
		}
		l.mu.Lock()
		queued := len(l.renewals)+len(l.others) > 0
		l.mu.Unlock()
		if queued {
			return true
		}
		select {
		case <-l.kick:
		case <-repeatDue:
		case <-l.ctx.Done():
		}
	}
	return false
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// take moves the next batch out of the queues, and says how much stays in each.
func (l *lane) take(batch []*Op) (taken []*Op, renewals, others int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	keys := 0
	for _, queue := range [...]*[]*Op{&l.renewals, &l.others} {
		n := 0
		for ; n < len(*queue) && len(batch) < batchOps && keys < batchKeys; n++ {
			batch, keys = append(batch, (*queue)[n]), keys+len((*queue)[n].keys)
		}
		dropFront(queue, n)
	}
	return batch, len(l.renewals), len(l.others)
}

// dropFront keeps a small queue's memory for reuse, and lets a large one's go.
func dropFront(queue *[]*Op, n int) {
	if cap(*queue) <= 4*batchOps {
		*queue = slices.Delete(*queue, 0, n)
	} else if clear((*queue)[:n]); n < len(*queue) {
		*queue = (*queue)[n:]
	} else {
		*queue = nil
	}
}

func (l *lane) failQueued(renewals, others int, err error) {
	l.mu.Lock()
	renewals, others = min(renewals, len(l.renewals)), min(others, len(l.others))
	failed := slices.Concat(l.renewals[:renewals], l.others[:others])
	dropFront(&l.renewals, renewals)
	dropFront(&l.others, others)
	l.mu.Unlock()
	l.fail(failed, err)
}

// fail answers operations with err. A release of a vote that may stand is also
// kept, and repeated until it is confirmed or the vote has expired.
func (l *lane) fail(ops []*Op, err error) {
	now := time.Now()
	for _, op := range ops {
		if l.replaced() {
			l.master.Submit(op)
			continue
		}
		l.master.deliver(op, Reply{Err: err})
		if op.verb == verbRelease && op.trail.mayHold(l.master.bit) && now.Before(op.Expires) && len(l.repeat) < maxBacklog {
			if l.repeat = append(l.repeat, op); len(l.repeat) == 1 {
				l.repeatAt = now.Add(lastBackoff)
			}
		}
	}
}

func (l *lane) resubmit() {
	ops := l.repeat
	l.repeat = nil
	for _, op := range ops {
		l.master.Submit(op)
	}
}
