package ledger

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestReadersWithTwoTTLsRenewAtACostThatDoesNotGrow(t *testing.T) {
	t.Parallel()
	readsPerRenewal := func(n, divisor int) float64 {
		s := newOrderRun(t)
		defer s.requireSweptClean()
		readers := s.bidders(n, Shared, 0)
		for i := 0; i < n; i += 2 {
			readers[i].Vote.TTL = modelMaxTTL / time.Duration(divisor)
		}
		s.runAll(Done, readers, acquiring)
		reads := s.reads(func() {
			for range 2 {
				for some := range slices.Chunk(readers, n/20) {
					s.model.advance(tick)
					s.runAll(Done, some, renewing)
				}
			}
		})
		require.Len(t, s.storedEntries(modelKeys[0]), n)
		return float64(reads) / float64(2*n)
	}
	alike, mixed := readsPerRenewal(1000, 1), readsPerRenewal(1000, 2)
	t.Logf("reads per renewal: %.1f alike, %.1f mixed", alike, mixed)
	require.Less(t, mixed, 2*alike)
}

func TestListsStaySortedWhateverBecomesOfTheirPosts(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	defer s.requireSweptClean()
	readers, waiters := s.bidders(300, Shared, 0), s.bidders(300, Exclusive, 0, 1)
	s.runAll(Done, readers, acquiring)
	for range 12 {
		s.model.advance(tick)
		s.Shuffle(len(readers), func(i, j int) { readers[i], readers[j] = readers[j], readers[i] })
		s.Shuffle(len(waiters), func(i, j int) { waiters[i], waiters[j] = waiters[j], waiters[i] })
		s.runAll(Done, readers[:100], func(b *bidder) Request { return b.Release(ReleaseOptions{Remain: 20*tick + s.ticks(60)}) })
		s.runAll(Done, readers[100:200], renewing)
		s.runAll(Blocked, waiters[:150], acquiring)
		s.runAll(Done, waiters[150:], leaving)
		require.Len(t, s.storedEntries(modelKeys[0]), 300+150)
	}
}

func TestSeveralFreeNamesAreReadOncePerBatch(t *testing.T) {
	t.Parallel()
	reads := func(n int) int {
		s := newOrderRun(t)
		defer s.requireSweptClean()
		var bidders []*bidder
		for i := range n {
			bidders = append(bidders, s.wideBidder(2*i, 2))
		}
		return s.reads(func() {
			s.runAll(Done, bidders, acquiring)
			s.runAll(Done, bidders, leaving)
		})
	}
	require.Equal(t, reads(1), reads(64))
}

// waitersForABank returns n that wait, in no order, for name 0 and one of their own.
func (s orderRun) waitersForABank(n int) (waiters []*bidder) {
	for i := range n {
		b := s.wideBidder(i, 1)
		b.Keys = append(b.Keys, modelKeys[0])
		waiters = append(waiters, b)
	}
	s.Shuffle(n, func(i, j int) { waiters[i], waiters[j] = waiters[j], waiters[i] })
	return waiters
}

func TestWaitersForACommonNameComeAndGiveUpAtACostThatDoesNotGrow(t *testing.T) {
	t.Parallel()
	for _, held := range []bool{true, false} {
		s := newOrderRun(t)
		holder := s.bidder(Exclusive, 0)
		require.Equal(t, Done, s.status(acquiring(holder)))
		waiters := s.waitersForABank(2000)
		coming := s.reads(func() { s.runAll(Blocked, waiters, acquiring) }) / len(waiters)
		if !held {
			require.Equal(t, Done, s.status(leaving(holder)))
		}
		going := s.reads(func() { s.runAll(Done, waiters, leaving) }) / len(waiters)
		t.Logf("held %t: %d reads to come, %d to give up", held, coming, going)
		require.Less(t, coming, 64)
		require.Less(t, going, 24)
		s.requireSweptClean()
	}
}

func TestWaitersThatDiedCostTheSameHoweverMany(t *testing.T) {
	t.Parallel()
	reads := func(n int) int {
		s := newOrderRun(t)
		defer s.requireSweptClean()
		require.Equal(t, Done, s.status(acquiring(s.bidder(Exclusive, 0))))
		s.runAll(Blocked, s.waitersForABank(n), acquiring)
		s.model.advance(modelMaxTTL)
		return s.reads(func() { require.Equal(t, Done, s.status(acquiring(s.bidder(Exclusive, 0)))) })
	}
	require.Equal(t, reads(400), reads(2000))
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
		asking := s.reads(func() {
			for _, waiter := range waiters {
				require.Equal(t, Blocked, s.status(acquiring(waiter)))
			}
		})
		releasing := s.reads(func() { require.Equal(t, Done, s.status(leaving(holder))) })
		refused := s.reads(func() { require.Equal(t, Blocked, s.status(acquiring(s.wideBidder(128, 256)))) })
		winning := s.reads(func() { require.Equal(t, Done, s.status(acquiring(waiters[0]))) })
		t.Logf("%d waiters: %d reads to ask, %d to release, %d to be refused, %d to win", n, asking/n, releasing, refused, winning)
		require.Less(t, asking/n, 16)
		require.Less(t, max(releasing, refused, winning), 4*256)
		s.requireSweptClean()
	}
}

func TestRequestCostsTheSameBehindAnyNumberOfWaitingReaders(t *testing.T) {
	t.Parallel()
	reads := func(n int) int {
		s := newOrderRun(t)
		holder := s.bidder(Exclusive, 0)
		require.Equal(t, Done, s.status(acquiring(holder)))
		s.runAll(Blocked, s.bidders(n, Shared, 0), acquiring)
		require.Equal(t, Done, s.status(leaving(holder)))
		return s.reads(func() { require.Equal(t, Done, s.status(acquiring(s.bidder(Shared, 0)))) })
	}
	require.Equal(t, reads(100), reads(1000))
}

// Each writer that gives up finds the same readers at the front, who have yet to come.
func TestScriptWakesOnlySoMany(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	holder := s.bidder(Exclusive, 0)
	require.Equal(t, Done, s.status(acquiring(holder)))
	s.runAll(Blocked, s.bidders(1000, Shared, 0), acquiring)
	writers := s.bidders(50, Exclusive, 0)
	s.runAll(Blocked, writers, acquiring)
	require.Equal(t, 1000, s.count(func() { s.run(leaving(holder)) }, "publish"))
	require.Equal(t, 1000+49*64, s.count(func() { s.runAll(Done, writers, leaving) }, "publish"))
}

func TestRefusedTryReadsOnlyTheRecord(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	require.Equal(t, Done, s.status(acquiring(s.bidder(Exclusive, 0))))
	s.runAll(Blocked, s.bidders(3, Exclusive, 0), acquiring)
	granted := s.reads(func() { require.Equal(t, Done, s.status(trying(s.bidder(Exclusive, 1)))) })
	require.Equal(t, granted, s.reads(func() { require.Equal(t, Blocked, s.status(trying(s.bidder(Exclusive, 0)))) }))
}

func TestRequestsThatGoThroughTheListsWeighMore(t *testing.T) {
	t.Parallel()
	weight := func(kind Kind, keys ...string) int {
		claim := Claim{Layout: &Layout{}, Keys: keys, Vote: Vote{Kind: kind}}
		request := claim.Acquire(1, nil)
		return request.Weight()
	}
	require.Equal(t, 1, weight(Exclusive, "a"))
	require.Equal(t, listedWeight, weight(Shared, "a"))
	require.Equal(t, 2*listedWeight, weight(Exclusive, "a", "b"))
}
