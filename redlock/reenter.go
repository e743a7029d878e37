package redlock

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/acquire"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// reenter looks for a lease on these names among those that the caller's context comes from. A caller
// that waited for its own lock would wait for ever. So if there is such a lease, the result is a new
// lease on the same hold, or an error. If there is none, both results are nil.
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

// downgrade turns a writer's vote into a reader's, once only read leases are left of it. The vote
// stands throughout, so no writer gets in between, and no later request turns it back. Under
// HoldAtLeast it stays a writer's, which must keep everybody out. It also returns the line whose turn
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

// letReadersIn tells the masters of a downgrade, by a renewal. The next waiter of this client stores
// its ticket first, so that no later reader passes it.
//
// The write lease would have been valid until the time valid. If the renewal finds the vote gone from
// a majority before then, the write is ErrLost, as it would be at a release.
func (l *Lease) letReadersIn(ctx context.Context, turnOf *acquire.Line, valid time.Time) error {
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
