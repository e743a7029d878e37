package redlock

import (
	"context"
	"strings"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// Kind is the kind of a hold.
type Kind string

// The kinds.
const (
	KindExclusive Kind = "exclusive"
	KindShared    Kind = "shared"
	KindPermit    Kind = "permit"
)

var kinds = map[ledger.Kind]Kind{ledger.Exclusive: KindExclusive, ledger.Shared: KindShared, ledger.Permit: KindPermit}

// LockInfo is a look at one name. It may be out of date as soon as it is returned.
type LockInfo struct {
	Name    string
	Holders []Holder // in the order of their tokens
	// Foreign says that the name is taken by a key that is not Quorate's, such as
	// another Redlock library's lock.
	Foreign bool
	// Waiters counts each of this client's waiting goroutines, and one for every
	// other client that waits.
	Waiters int
	Masters []MasterView
}

// Held reports whether anyone holds the name.
func (i LockInfo) Held() bool { return len(i.Holders) > 0 || i.Foreign }

// MasterView is what one master has on a name.
type MasterView struct {
	Addr    string
	Err     error // why it has no say; the rest is then zero
	Votes   int   // for holders and for tries under way
	Foreign bool
	Waiters int
}

// Inspect says who holds a name and how many wait for it. It changes nothing on the
// masters. Without a majority the answer is unknown, and the error [ErrNoQuorum].
func (c *Client) Inspect(ctx context.Context, name string) (info LockInfo, err error) {
	err = c.call(ctx, name, func(ctx context.Context) (err *failure) {
		info, _, err = c.look(ctx, name)
		return err
	})
	return info, err
}

func (c *Client) look(ctx context.Context, name string) (LockInfo, []*seenVote, *failure) {
	info := LockInfo{Name: name}
	key, err := c.key(name)
	if err != nil {
		return info, nil, err
	}
	var seen seenVotes
	var failed *fleet.Round
	foreign, unknown := 0, 0
	for i, record := range c.fleet.Records(ctx, key) {
		view := MasterView{Addr: c.fleet.Masters()[i].Name, Err: public(record.Err)}
		view.Votes, view.Foreign, view.Waiters = len(record.Votes), record.Foreign, record.Waiters
		info.Masters, info.Waiters = append(info.Masters, view), max(info.Waiters, view.Waiters)
		if view.Err != nil {
			unknown++
			failed = record.Round
		} else if view.Foreign {
			foreign++
		}
		for _, vote := range record.Votes {
			seen.add(view.Addr, vote)
		}
	}
	if len(info.Masters)-unknown < c.fleet.Majority() {
		return info, nil, roundFailure(name, failed)
	}
	// A vote may have a majority if the masters that have no say would complete it.
	need := max(c.fleet.Majority()-unknown, 1)
	behind, _ := c.lines.Behind(key)
	info.Holders, info.Foreign, info.Waiters = holders(seen.votes, need), foreign >= need, info.Waiters+behind
	return info, seen.votes, nil
}

// Names returns, sorted, the names that are held or waited for, and some that were a
// moment ago; [Client.Inspect] tells which. It reads every ledger from end to end.
func (c *Client) Names(ctx context.Context) (names []string, err error) {
	err = c.call(ctx, "", func(ctx context.Context) *failure {
		keys, missed := c.fleet.Keys(ctx)
		if missed != nil {
			return roundFailure("", missed)
		}
		for _, key := range keys {
			names = append(names, strings.TrimPrefix(key, c.prefix))
		}
		return nil
	})
	return names, err
}

// mostRevokeRounds bounds the chase of a lease that is resumed again and again.
const mostRevokeRounds = 8

// Revoke makes every present hold on a name unrenewable, and returns their holders.
// Each learns of it at its next renewal. The name is free once they have unlocked
// or their validity has ended, never sooner; [HoldAtLeast] is cut to one TTL, on
// this name only. If every master that a holder reaches loses its data before that
// renewal, the revocation is lost too; [Client.Inspect] shows whether the holder has gone.
func (c *Client) Revoke(ctx context.Context, name string) (revoked []Holder, err error) {
	err = c.call(ctx, name, func(ctx context.Context) *failure {
		for range mostRevokeRounds {
			holders, escaped, err := c.revokePresent(ctx, name)
			if err != nil {
				return err
			}
			if len(holders) > 0 {
				revoked = holders
			}
			if !escaped {
				return nil
			}
		}
		return &failure{verdict: ErrHeld, name: name, detail: "it changed hands each time before it could be revoked"}
	})
	return revoked, err
}

// revokePresent revokes the votes that it sees. A hold has escaped if it may have been
// resumed in between, under a new vote.
func (c *Client) revokePresent(ctx context.Context, name string) (revoked []Holder, escaped bool, _ *failure) {
	info, votes, err := c.look(ctx, name)
	if err != nil {
		return nil, false, err
	}
	var rounds []*fleet.Round
	for _, s := range votes {
		claim := ledger.Claim{Layout: c.fleet.Layout(), Keys: []string{c.prefix + name}, Vote: s.Vote}
		rounds = append(rounds, c.fleet.Tell(claim.Revoke(), c.fleet.All()))
	}
	for _, round := range rounds {
		if round.Heard(ctx).Outcome() != quorum.Won {
			return nil, false, roundFailure(name, round)
		}
		escaped = escaped || round.Absent() != 0
	}
	for i := range info.Holders {
		info.Holders[i].Revoked = true
	}
	return info.Holders, escaped, nil
}
