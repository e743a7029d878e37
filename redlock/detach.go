package redlock

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/hold"
	"github.com/quorate/quorate/internal/ledger"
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
	// KeepFor is what remained of it at Detach, in microseconds. It bounds the damage of a clock
	// that is set back meanwhile.
	KeepFor int64 `json:"f,omitempty"`
}

// remainAt returns what is left of HoldAtLeast at a cluster time.
func (h *handle) remainAt(clusterTime int64) time.Duration {
	micros := min(h.KeepUntil-clusterTime, h.KeepFor, MaxHoldAtLeast.Microseconds())
	return time.Duration(max(micros, 0)) * time.Microsecond
}

// Detach ends the lease without releasing the lock, and returns a string with which any process can
// [Client.Resume] it. Nothing renews the lock in between, so it must be resumed before the time that
// [Lease.Until] then returns. Later calls of Unlock and Close leave the lock alone.
func (l *Lease) Detach() (_ string, err error) {
	l.ensureWholeTTL()
	h := l.hold
	var detached handle
	h.step(func(now time.Time) hold.Effects {
		switch {
		case l.cause != nil:
			err = l.unusable(l.cause)
		case len(h.leases) > 1:
			err = &failure{verdict: ErrConfig, name: l.name, detail: "a lease that has been re-entered cannot be detached"}
		default:
			detached = h.handle(l.name, now)
			h.endLease(l, ErrReleased, h.life.Until())
			h.leases = nil
			return h.life.Abandon()
		}
		return hold.Effects{}
	})
	if err != nil {
		return "", err
	}
	encoded, _ := json.Marshal(detached) // cannot fail
	return handlePrefix + base64.RawURLEncoding.EncodeToString(encoded), nil
}

// ensureWholeTTL renews a lease that has only the short validity of a hand-off. Otherwise whoever
// resumes it would have far less time than the TTL promises.
func (l *Lease) ensureWholeTTL() {
	var short bool
	l.hold.look(func(time.Time) { short = l.hold.life.HandedOff() })
	if short {
		l.extend(context.Background()) // if it fails, the short validity stands
	}
}

func (h *liveHold) handle(first string, now time.Time) handle {
	prefix := h.client.prefix
	detached := handle{Prefix: []byte(prefix), Names: [][]byte{[]byte(first)}, Vote: h.Claim.Vote.Encode()}
	for _, key := range h.Claim.Keys {
		if name := key[len(prefix):]; name != first {
			detached.Names = append(detached.Names, []byte(name))
		}
	}
	if remain := h.life.Remain(now); remain > 0 {
		detached.KeepUntil = h.grantedAt + h.life.Remain(h.life.Granted()).Microseconds()
		detached.KeepFor = remain.Microseconds()
	}
	return detached
}

// Resume takes over a detached lease, with a full TTL and a higher token. Of several calls for one
// lease, at most one succeeds. It returns [ErrLost] if the lease has expired, been revoked or been
// resumed already.
//
// While there is no majority it keeps trying, until ctx ends or for one TTL. It then returns
// [ErrNoQuorum], and the lock may have been released.
//
// Of the options, [TTL], [HoldAtMost], [ManualRenewal] and [Label] apply. [BestEffort] must be given
// if, and only if, the lease was taken with it.
func (c *Client) Resume(ctx context.Context, detached string, opts ...LockOption) (*Lease, error) {
	stored, old, err := c.parseHandle(detached)
	if err != nil {
		return nil, err
	}
	r := &request{}
	asDetached := TTL(min(old.TTL, c.longestTTL(old.ID.BestEffort())))
	withItsNames := func(r *request) {
		r.require(r.Kind == ledger.Exclusive && len(r.together) == 0 && r.AtLeast == 0 && !r.reentrant,
			"Resume takes the kind, the names and HoldAtLeast from the detached lease")
		r.require(r.BestEffort == old.ID.BestEffort(), "a lease is resumed with BestEffort if, and only if, it was taken with it")
		r.Kind, r.Limit = old.Kind, old.Limit
		for _, name := range stored.Names[1:] {
			r.together = append(r.together, string(name))
		}
	}
	err = c.parse(r, string(stored.Names[0]), slices.Concat([]LockOption{asDetached}, opts, []LockOption{withItsNames}))
	if err != nil {
		return nil, err
	}
	return c.leaseCall(ctx, r, func(c *Client, ctx context.Context, r *request) (*Lease, *failure) {
		return c.leaseOf(r, c.engine.Resume(ctx, &r.Call, old, stored.remainAt))
	})
}

func (c *Client) parseHandle(detached string) (stored handle, vote ledger.Vote, _ *failure) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(detached), handlePrefix)
	ok = ok && len(encoded) <= longestHandle
	if ok {
		decoded, err := base64.RawURLEncoding.DecodeString(encoded)
		ok = err == nil && json.Unmarshal(decoded, &stored) == nil && len(stored.Names) > 0
	}
	vote, err := ledger.ParseVote(string(stored.Vote))
	switch {
	case !ok || err != nil || vote.Limit > MaxPermits:
		return stored, vote, configError("the string is not one that Detach returned, or has been cut short")
	case string(stored.Prefix) != c.prefix:
		return stored, vote, configError("the lease was taken with the prefix %q, and this client has %q", stored.Prefix, c.prefix)
	}
	// Earlier versions give no KeepFor, and count KeepUntil from the token, which may be far
	// ahead of the time. The difference is then the whole of HoldAtLeast.
	if stored.KeepFor == 0 {
		stored.KeepFor = stored.KeepUntil - vote.Token
	}
	return stored, vote, nil
}
