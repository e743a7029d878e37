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
// While there is no majority it yields [ErrNoQuorum] once, and goes on. It ends when ctx
// does, and after yielding any other error.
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
			if err != nil && !errors.Is(err, ErrNoQuorum) {
				yield(info, err)
				return
			}
			if first || (err == nil) != (shownErr == nil) || !sameHolders(info, shown) {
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
			case <-c.life.Done():
			}
		}
	}
}

func sameHolders(a, b LockInfo) bool {
	same := func(x, y Holder) bool { return x.Token == y.Token && x.Kind == y.Kind && x.Finished == y.Finished }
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
