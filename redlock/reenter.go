package redlock

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/acquire"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// reenter looks among the leases that the caller's context comes from for one on
// the same names. Waiting for a lock that the caller holds could never end well,
// so that is a new lease on the same hold, or an error. With none, both are nil.
func (c *Client) reenter(r *request) (*Lease, *failure) {
	for outer, ok := FromContext(r.Values); ok; outer, ok = FromContext(outer.values) {
		h := outer.hold
		common := 0
		for _, key := range r.Keys {
			if _, found := slices.BinarySearch(h.Claim.Keys, key); found {
				common++
			}
		}
		if h.client != c || common == 0 {
			continue
		}
		var lease *Lease
		var err *failure
		h.look(func(now time.Time) { lease, err = h.join(outer, r, common == len(r.Keys), now) })
		if lease != nil || err != nil {
			return lease, err
		}
	}
	return nil, nil
}

func (h *liveHold) join(outer *Lease, r *request, covered bool, now time.Time) (*Lease, *failure) {
	var problem string
	kind := h.Claim.Vote.Kind
	switch {
	case outer.cause != nil:
		return nil, nil
	case kind == ledger.Shared && r.Kind == ledger.Exclusive:
		problem = "a read lock cannot become a write lock, as two readers would wait for each other: unlock it first"
	case !r.reentrant:
		problem = "the context's own lease holds it, so the wait could not end: pass Reentrant()"
	case h.BestEffort && !r.BestEffort:
		problem = "the context's own lease holds it only as best effort"
	case !covered:
		problem = "the context's own lease holds only some of these names"
	case (kind != r.Kind || h.Limit != r.Limit) && (kind != ledger.Exclusive || r.Kind != ledger.Shared):
		problem = "the context's own lease holds it as another kind of lock"
	default:
		return h.newLease(&r.Call, now), nil
	}
	return nil, &failure{verdict: ErrConfig, name: r.Name, detail: problem}
}

// downgrade makes a writer's vote a reader's, if only readers are left of its leases. The
// vote stands throughout, so no writer gets in between. It also returns the line whose turn
// the hold had, or nil. It is called under mu.
func (h *liveHold) downgrade(now time.Time) (done bool, turnOf *acquire.Line) {
	keepsOthersOut := func(l *Lease) bool { return l.kind != ledger.Shared || l.cause != nil }
	if len(h.leases) == 0 || h.Claim.Vote.Kind != ledger.Exclusive || slices.ContainsFunc(h.leases, keepsOthersOut) || h.life.Remain(now) > 0 {
		return false, nil
	}
	h.Claim.Vote.Kind = ledger.Shared
	turnOf, h.turn = h.turn, nil
	return true, turnOf
}

// admitReaders tells the masters of a downgrade, by a renewal. The next local waiter takes
// its place on them first, so that no later reader passes it. The write was valid until then.
func (l *Lease) admitReaders(ctx context.Context, turnOf *acquire.Line, valid time.Time) error {
	h := l.hold
	if placing := turnOf.Vacate(); placing != nil {
		placing.Linger()
	}
	round := h.renewAndWait(ctx, nil)
	h.announce()
	if err := l.goneEarly(round.Lacking(), valid); err != nil {
		return err
	}
	if round.Outcome() != quorum.Won && h.hasValidLease() {
		return (&failure{verdict: ErrNoQuorum, name: l.name, detail: "other readers may have to wait for its next renewal", round: round}).endedBy(ctx)
	}
	return nil
}

func (h *liveHold) hasValidLease() (found bool) {
	h.look(func(time.Time) { found = slices.ContainsFunc(h.leases, func(l *Lease) bool { return l.cause == nil }) })
	return found
}
