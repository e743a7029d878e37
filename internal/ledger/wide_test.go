package ledger

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// wideBidder returns one for n numbered names from a first on, that ranks behind all before it.
func (s orderRun) wideBidder(first, n int) *bidder {
	b := s.bidder(Exclusive)
	for i := range n {
		b.Keys = append(b.Keys, strconv.Itoa(first+i))
	}
	return b
}

// wakes returns how many waiters a request wakes.
func (s orderRun) wakes(want Status, request Request) int {
	return s.count(func() { require.Equal(s.t, want, s.status(request)) }, "publish")
}

func TestWaitingForManyNamesCostsTheSameBesideAnyNumberOfWaiters(t *testing.T) {
	t.Parallel()
	for _, n := range []int{8, 64} {
		s := newOrderRun(t)
		holder := s.wideBidder(128, 256)
		require.Equal(t, Done, s.status(acquiring(holder)))
		var waiters []*bidder
		for i := range n {
			waiters = append(waiters, s.wideBidder(4*i, 256))
		}
		asking := s.reads(func() { s.runAll(Blocked, waiters, acquiring) })
		releasing := s.reads(func() { require.Equal(t, Done, s.status(leaving(holder))) })
		refused := s.reads(func() { require.Equal(t, Blocked, s.status(acquiring(s.wideBidder(128, 256)))) })
		winning := s.reads(func() { require.Equal(t, Done, s.status(acquiring(waiters[0]))) })
		t.Logf("%d waiters: %d reads to ask, %d to release, %d to be refused, %d to win", n, asking/n, releasing, refused, winning)
		require.Less(t, asking/n, 16)
		require.Less(t, max(releasing, refused, winning), 4*256)
		s.requireSweptClean()
	}
}

func TestWaitersForTheSameManyNamesKeepTheirOrder(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	defer s.requireSweptClean()
	holder, first, second := s.wideBidder(0, 32), s.wideBidder(0, 32), s.wideBidder(0, 32)
	require.Equal(t, Done, s.status(acquiring(holder)))
	require.Equal(t, Done, s.status(acquiring(holder)), "a repeat")
	s.runAll(Blocked, []*bidder{second, first}, acquiring)
	require.Equal(t, 1, s.wakes(Done, leaving(holder)))
	require.Equal(t, Blocked, s.status(acquiring(second)))
	require.Equal(t, Done, s.status(acquiring(first)))
	require.Equal(t, Done, s.status(leaving(first)))
	require.Equal(t, Done, s.status(acquiring(second)))
}

func TestWaiterForManyNamesMakesWayOnOneThatItCannotUse(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	defer s.requireSweptClean()
	early, late := s.wideBidder(3, 1), s.wideBidder(20, 1)
	s.runAll(Done, []*bidder{early, late}, acquiring)
	waiter, nested := s.wideBidder(0, 32), s.wideBidder(3, 1)
	s.runAll(Blocked, []*bidder{waiter, nested}, acquiring)
	require.Equal(t, 1, s.wakes(Done, leaving(early)))
	require.Equal(t, 1, s.wakes(Blocked, acquiring(waiter)))
	require.Equal(t, Done, s.status(acquiring(nested)))
	require.Equal(t, Done, s.status(leaving(nested)))
	require.Equal(t, 1, s.wakes(Done, leaving(late)))
	require.Equal(t, Done, s.status(acquiring(waiter)))
}
