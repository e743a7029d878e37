package redlock

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/acquire"
	"github.com/quorate/quorate/internal/ledger"
)

// Announced has the grant, any downgrade and the release of this lock published, so that
// [Client.Watch] shows them at once. Each costs one more request, and a message to every
// client that watches any name.
func Announced() LockOption { return func(r *request) { r.Announced = true } }

func (h *liveHold) announce() {
	if !h.Announced {
		return
	}
	for _, key := range h.Claim.Keys {
		h.Fleet.Tell(ledger.Announce(h.Fleet.Layout(), key), h.Fleet.All())
	}
}

// Watch yields what [Client.Inspect] says of a name: now, and whenever its holders have
// changed. It may skip a hold that is over before it looks. It looks when an [Announced]
// lock on the name begins or is released, and otherwise only when a holder would have
// expired, or after one MaxTTL. So that a look costs the same beside any queue, it counts
// no more than 16 waiters of other clients.
//
// It outwaits the masters' faults, which can be mended while it runs. While there is no majority
// it yields [ErrNoQuorum] once, and while they refuse it, as for stale credentials, [ErrConfig]
// once. It ends when ctx does, and after yielding [ErrClosed] or the ErrConfig of a bad name.
func (c *Client) Watch(ctx context.Context, name string) iter.Seq2[LockInfo, error] {
	return func(yield func(LockInfo, error) bool) {
		announced, stop := c.watchers.Add(c.prefix + name)
		defer stop()
		unwatch := c.fleet.Watch(c.fleet.Layout().Shard(c.prefix + name))
		defer unwatch()
		var shown LockInfo
		var shownErr error
		for first := true; ; first = false {
			info, err := c.inspect(ctx, name, ledger.Brief)
			if ctx.Err() != nil {
				return
			}
			mastersAtFault := errors.Is(err, ErrNoQuorum) || CauseOf(err) != ""
			if err != nil && !mastersAtFault {
				yield(info, err)
				return
			}
			if first || !sameVerdict(err, shownErr) || !sameHolders(info, shown) {
				more := yield(info, err)
				if !more {
					return
				}
				shown, shownErr = info, err
			}
			select {
			case <-announced:
			case <-time.After(c.untilNextLook(info, err)):
			case <-ctx.Done():
			case <-c.lifeOf(ctx).Done():
			}
		}
	}
}

// sameVerdict compares the results of two looks, each of which is nil, ErrNoQuorum or ErrConfig.
func sameVerdict(a, b error) bool {
	return (a == nil) == (b == nil) && errors.Is(a, ErrConfig) == errors.Is(b, ErrConfig)
}

func sameHolders(a, b LockInfo) bool {
	same := func(x, y Holder) bool {
		// A record counts only while it is not revoked, and masters may forget a revocation.
		sameRecord := x.Finished == y.Finished && (!x.Finished || x.Revoked == y.Revoked)
		return x.Token == y.Token && x.Kind == y.Kind && sameRecord
	}
	return a.Foreign == b.Foreign && slices.EqualFunc(a.Holders, b.Holders, same)
}

// untilNextLook covers what nobody announces: an expiry, a lost message, a denied channel.
func (c *Client) untilNextLook(info LockInfo, err error) time.Duration {
	if err != nil {
		return 4 * acquire.Jitter()
	}
	pause := c.maxTTL
	for _, holder := range info.Holders {
		pause = min(pause, holder.Left+time.Millisecond)
	}
	return max(pause, acquire.Jitter())
}
