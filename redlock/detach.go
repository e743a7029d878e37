package redlock

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/quorum"
)

const (
	handlePrefix = "quorate1."
	// longestHandle is above the handle of the most and longest names.
	longestHandle = 1 << 20
)

// handle is a detached lease. Its strings are bytes, which JSON keeps intact.
type handle struct {
	Prefix []byte   `json:"p"`
	Names  [][]byte `json:"n"` // the lease's own first
	Vote   []byte   `json:"v"`
	// KeepUntil is the end of HoldAtLeast in cluster time, or 0.
	KeepUntil int64 `json:"k,omitempty"`
}

// Detach ends the lease without releasing the lock, and returns a string with which
// any process can [Client.Resume] it before [Lease.Until] as it was. Nothing renews
// the lock in between. Later calls of Unlock and Close leave it alone.
func (l *Lease) Detach() (string, error) {
	h, c := l.hold, l.hold.client
	h.mu.Lock()
	now := time.Now()
	if h.expire(now); l.cause != nil {
		defer h.freeMu()
		return "", l.unusable(l.cause)
	}
	if len(h.leases) > 1 {
		h.freeMu()
		return "", &failure{verdict: ErrConfig, name: l.name, detail: "a lease that has been re-entered cannot be detached"}
	}
	detached := handle{Prefix: []byte(c.prefix), Names: [][]byte{[]byte(l.name)}, Vote: h.claim.Vote.AppendLine(nil)}
	for _, key := range h.claim.Keys {
		if name := key[len(c.prefix):]; name != l.name {
			detached.Names = append(detached.Names, []byte(name))
		}
	}
	if h.keepUntil.After(now) {
		detached.KeepUntil = h.claim.Vote.Token + h.keepUntil.Sub(h.granted).Microseconds()
	}
	l.end(ErrReleased, h.until())
	l.unlocked, h.leases = true, nil
	h.letGo()

	encoded, _ := json.Marshal(detached) // cannot fail
	return handlePrefix + base64.RawURLEncoding.EncodeToString(encoded), nil
}

// Resume takes over a detached lease, with a full TTL and a higher token. It
// returns [ErrLost] if the lease has expired, been revoked or been resumed already.
// While there is no majority it keeps trying, until ctx ends or for one TTL; after
// that [ErrNoQuorum] the lock may have been released.
// Of the options, TTL, HoldAtMost, ManualRenewal and Label apply.
func (c *Client) Resume(ctx context.Context, detached string, opts ...LockOption) (*Lease, error) {
	stored, old, err := c.parseHandle(detached)
	if err != nil {
		return nil, err
	}
	w := &contender{slot: old.Slot}
	asDetached := TTL(min(old.TTL, c.maxTTL))
	withItsNames := func(r *request) {
		r.require(r.kind == master.Exclusive && len(r.together) == 0 && r.atLeast == 0 && !r.reentrant,
			"Resume takes the kind, the names and HoldAtLeast from the detached lease")
		r.kind, r.limit = old.Kind, old.Limit
		for _, name := range stored.Names[1:] {
			r.together = append(r.together, string(name))
		}
	}
	if err := c.parse(&w.request, string(stored.Names[0]), append(append([]LockOption{asDetached}, opts...), withItsNames)); err != nil {
		return nil, err
	}
	return c.leaseCall(ctx, w, func(w *contender, ctx context.Context) (*Lease, *failure) {
		h, err := w.bid(ctx, func(h *hold) *fleet.Round {
			remain := min(time.Duration(max(stored.KeepUntil-h.claim.Vote.Token, 0))*time.Microsecond, longestHoldAtLeast)
			h.keepUntil = time.Now().Add(remain)
			return w.swap(ctx, h, old.ID)
		})
		if err == nil {
			return h.begin(w)
		}
		if h != nil {
			h.giveBack(master.Parting{Remain: time.Until(h.keepUntil)})
		}
		if err.is(ErrHeld) {
			err.verdict = ErrNoQuorum
			if c.isLost(err.round) {
				err.verdict, err.detail = ErrLost, "it has expired, been revoked or been resumed already"
			}
		}
		return nil, err
	})
}

// swap repeats one and the same exchange while it is undecided. Where it has gone
// through unseen the old vote is no more, so giving up may give up the lock.
func (w *contender) swap(ctx context.Context, h *hold, old master.ID) *fleet.Round {
	for {
		round := w.vote(ctx, h.claim.Swap(old), w.client.fleet.All())
		decided := round.Outcome() == quorum.Won || w.client.isLost(round)
		if decided || round.Misconfigured() || w.interrupted(ctx) || time.Since(w.began) > w.ttl {
			return round
		}
		w.sleep(ctx, min(jitter(), w.ttl/10))
	}
}

// isLost reports whether a swap is refused for good. A master that is only slow may be
// the one that completes the majority.
func (c *Client) isLost(swap *fleet.Round) bool {
	tally := swap.Tally()
	return swap.Outcome() == quorum.Refused && (tally.Yes|tally.Open()).Len() < c.fleet.Majority()
}

func (c *Client) parseHandle(detached string) (stored handle, vote master.Vote, _ *failure) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(detached), handlePrefix)
	if ok = ok && len(encoded) <= longestHandle; ok {
		decoded, err := base64.RawURLEncoding.DecodeString(encoded)
		ok = err == nil && json.Unmarshal(decoded, &stored) == nil && len(stored.Names) > 0
	}
	vote, err := master.ParseVote(string(stored.Vote))
	switch {
	case !ok || err != nil || vote.Limit > MaxPermits:
		return stored, vote, configError("the string is not one that Detach returned, or has been cut short")
	case string(stored.Prefix) != c.prefix:
		return stored, vote, configError("the lease was taken with the prefix %q, and this client has %q", stored.Prefix, c.prefix)
	}
	return stored, vote, nil
}
