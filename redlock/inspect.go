package redlock

import (
	"context"
	"strings"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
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
	// OtherPrefix is set if a master's foreign key is in fact the lock of a Quorate client with
	// another prefix. It is that prefix, which may be empty.
	OtherPrefix *string
	// Waiters is the number of tickets on the master that has the most, plus the calls that wait
	// for just this name inside this client. It may be far below the number of waiting goroutines.
	//
	// A client queues its calls itself. It has one ticket for all that want the name alone, and none
	// for them while one of its Lock or Do calls holds it. It has up to 64 for readers and
	// permits. Calls for several names have their ticket only at the name that last refused them.
	Waiters int
	Masters []MasterView
}

// Held reports whether the name is taken, if only by the record of a success.
func (i LockInfo) Held() bool { return len(i.Holders) > 0 || i.Foreign }

// MasterView is what one master has on a name.
type MasterView struct {
	Addr    string
	Err     error // why it has no say; the rest is then zero
	Votes   int   // for holders and for tries under way
	Foreign bool
	Waiters int
}

// Inspect says who holds a name, and counts the waiters that it can see. It changes no more on
// the masters than [Client.Status] does. Without a majority the answer is unknown, and the error [ErrNoQuorum].
//
// Many holders are read a page at a time, so the answer is no snapshot. After a lock has passed
// between goroutines of one client, it may show an earlier token until the next renewal.
func (c *Client) Inspect(ctx context.Context, name string) (LockInfo, error) {
	return c.inspect(ctx, name, ledger.Walked)
}

func (c *Client) inspect(ctx context.Context, name string, way ledger.Reading) (info LockInfo, err error) {
	err = c.call(ctx, name, func(ctx context.Context) (err *failure) {
		info, _, err = c.look(ctx, name, way)
		return err
	})
	return info, err
}

func (c *Client) look(ctx context.Context, name string, way ledger.Reading) (LockInfo, []*seenVote, *failure) {
	info := LockInfo{Name: name}
	key, err := c.key(name)
	if err != nil {
		return info, nil, err
	}
	var seen seenVotes
	var failed *fleet.Round
	foreign, unknown := 0, 0
	records, fewest := c.fleet.Records(ctx, key, way)
	for i, record := range records {
		view := MasterView{Addr: c.fleet.Masters()[i].Name, Err: public(record.Err)}
		view.Votes, view.Foreign, view.Waiters = len(record.Votes), record.Foreign, record.Waiters
		info.Masters, info.Waiters = append(info.Masters, view), max(info.Waiters, view.Waiters)
		if view.Err != nil {
			unknown++
			failed = record.Round
		} else if view.Foreign {
			foreign++
		}
		if size := record.OtherPrefixSize; size != nil {
			info.OtherPrefix = new(key[:min(*size, len(key))])
		}
		for _, vote := range record.Votes {
			seen.add(view.Addr, vote)
		}
	}
	if len(info.Masters)-unknown < c.fleet.Majority() {
		return info, nil, roundFailure(name, failed)
	}
	// A vote is shown as a holder if it would have a majority together with the masters that gave no
	// answer.
	need := max(fewest-unknown, 1)
	behind := c.engine.Unticketed(key)
	now := c.fleet.Now(c.fleet.Layout().Shard(key))
	info.Holders, info.Foreign, info.Waiters = holders(seen.votes, need, now), foreign >= need, info.Waiters+behind
	return info, seen.votes, nil
}

// Names returns, sorted, the names that are held or waited for, and some that were a
// moment ago; [Client.Inspect] tells which. It reads every ledger from end to end.
//
// In a Redis Cluster whose prefix has no hash tag, that is one for each of the 16,384 slots.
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
