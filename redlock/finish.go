package redlock

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/acquire"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// Finish is Unlock for work that has succeeded and is not to be repeated. It leaves the name taken
// for keep, by a record that [Client.Inspect] and [HolderOf] show as Finished, and tells
// those who [Client.Watch] the name. [Client.Revoke] removes the record. Package once is
// built on this, and is the easier way to use it.
//
// Finish returns nil once a majority has the record. It keeps trying until ctx ends, and then
// returns [ErrNoQuorum]; or until the lease is lost. After such an error some masters may have the
// record. A lease that was lost before leaves none.
//
// The lease must be exclusive, and not re-entered. Only [ErrConfig] leaves it as it was.
func (l *Lease) Finish(ctx context.Context, keep time.Duration) error {
	if err := l.checkFinish(keep); err != nil {
		return err
	}
	err := l.record(ctx, keep)
	// The release brings the record to the other masters. The verdict does not hang on that.
	_ = l.Unlock(ctx)
	return err
}

func (l *Lease) checkFinish(keep time.Duration) (err error) {
	if keep <= 0 || keep > MaxHoldAtLeast {
		return configError("a record is to be kept for %v, and that must be above 0 and at most %v", keep, MaxHoldAtLeast)
	}
	l.hold.look(func(time.Time) {
		switch {
		case !slices.Contains(l.hold.leases, l):
			err = l.unusable(l.cause) // it has been unlocked, and the hold may be another lease's by now
		case l.kind != ledger.Exclusive || len(l.hold.leases) > 1:
			err = &failure{verdict: ErrConfig, name: l.name, detail: "only an exclusive lease that has not been re-entered can be finished"}
		}
	})
	return err
}

// record turns the lease's vote into the record, by renewing it until a majority has that.
//
// The vote gets its stage and its long life in one step. So no request can keep the name for
// long without saying that the work is finished, and a holder that dies blocks it for one TTL.
func (l *Lease) record(ctx context.Context, keep time.Duration) error {
	h := l.hold
	for {
		var due renewal
		var stands bool
		h.look(func(now time.Time) {
			stands = h.life.KeepFor(now, keep)
			if stands {
				h.Claim.Vote.Stage = ledger.Finished
				h.Announced = true // which also keeps the hold from being handed over
				due = h.newRenewal(now)
			}
		})
		if !stands {
			return l.unusable(l.Err())
		}
		round := h.awaitRenewal(ctx, due)
		if round != nil && round.Outcome() == quorum.Won {
			return nil
		}
		server.Sleep(ctx, acquire.RetryPause(round))
		if ctx.Err() != nil {
			return (&failure{verdict: ErrNoQuorum, name: l.name, detail: "its record is not confirmed", round: round}).endedBy(ctx)
		}
	}
}

// awaitRenewal sends a renewal, and returns its round, or nil if ctx ends first. Unlike
// renewAndWait it is not cut short by Close, which gives a function under Do time to finish.
func (h *liveHold) awaitRenewal(ctx context.Context, r renewal) *fleet.Round {
	decided := make(chan *fleet.Round, 1)
	h.Fleet.Renew(r.request, r.lease, *h.client.roundTimeout, func(round *fleet.Round) { decided <- round })
	select {
	case round := <-decided:
		h.renewed(round, r.start, false)
		return round
	case <-ctx.Done():
		return nil
	}
}
