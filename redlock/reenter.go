package redlock

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
)

// reenter looks among the leases that the caller's context comes from for one on
// the same names. Waiting for a lock that the caller holds could never end well,
// so that is a new lease on the same hold, or an error. With none, both are nil.
func (w *contender) reenter() (*Lease, *failure) {
	for outer, ok := FromContext(w.values); ok; outer, ok = FromContext(outer.values) {
		h := outer.hold
		common := 0
		for _, key := range w.keys {
			if _, found := slices.BinarySearch(h.claim.Keys, key); found {
				common++
			}
		}
		if h.client != w.client || common == 0 {
			continue
		}
		var lease *Lease
		var err *failure
		h.look(func(now time.Time) { lease, err = h.join(outer, w, common == len(w.keys), now) })
		if lease != nil || err != nil {
			return lease, err
		}
	}
	return nil, nil
}

func (h *liveHold) join(outer *Lease, w *contender, covered bool, now time.Time) (*Lease, *failure) {
	var problem string
	switch {
	case outer.cause != nil:
		return nil, nil
	case h.kind == ledger.Shared && w.kind == ledger.Exclusive:
		problem = "a read lock cannot become a write lock, as two readers would wait for each other: unlock it first"
	case !w.reentrant:
		problem = "the context's own lease holds it, so the wait could not end: pass Reentrant()"
	case !covered:
		problem = "the context's own lease holds only some of these names"
	case (h.kind != w.kind || h.limit != w.limit) && (h.kind != ledger.Exclusive || w.kind != ledger.Shared):
		problem = "the context's own lease holds it as another kind of lock"
	default:
		return h.newLease(w, now), nil
	}
	return nil, &failure{verdict: ErrConfig, name: w.name, detail: problem}
}
