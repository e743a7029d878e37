package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// crashedReaders leaves n expired votes on name 0, and returns their holders.
func crashedReaders(t *testing.T, n int) (orderRun, []*bidder) {
	s := newOrderRun(t)
	readers := s.bidders(n, Shared, 0)
	s.runAll(Done, readers, acquiring)
	s.model.advance(modelMaxTTL)
	return s, readers
}

func TestCrashedReadersCostTheSameHoweverMany(t *testing.T) {
	t.Parallel()
	reads := func(n int) int {
		s, _ := crashedReaders(t, n)
		defer s.requireSweptClean()
		return s.reads(func() { require.Equal(t, Blocked, s.status(trying(s.bidder(Exclusive, 0)))) })
	}
	require.Equal(t, reads(500), reads(3000))
}

func TestExpiredReadersThatRemainHoldNothing(t *testing.T) {
	t.Parallel()
	s, readers := crashedReaders(t, 5000)
	defer s.requireSweptClean()
	last := readers[len(readers)-1]
	require.Equal(t, Gone, s.status(last.Raise()))
	require.Equal(t, Refilled, s.status(renewing(last)))
	require.Equal(t, Blocked, s.status(trying(s.bidder(Exclusive, 0))))
	require.Equal(t, Done, s.status(leaving(last)))
	require.Zero(t, s.dbs[0].Exists(t.Context(), modelKeys[0]).Val(), "the plain key ends with the last live vote")

	fields := s.dbs[0].HLen(t.Context(), Layout{}.Ledger(0)).Val()
	require.Greater(t, fields, int64(1000), "the readers were there to the end")
	require.Empty(t, s.inspect(Exact, func() {}).Votes)
}

func TestNoOtherKindIsStoredBehindExpiredReaders(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]func(orderRun) Request{
		"a writer": func(s orderRun) Request { return trying(s.bidder(Exclusive, 0)) },
		"a permit": func(s orderRun) Request { return trying(s.permit(0, 2)) },
		"a refill": func(s orderRun) Request { return renewing(s.bidder(Exclusive, 0)) },
		"an inherited vote": func(s orderRun) Request {
			seen := State{Version: fmt.Sprintf("id/id/-/%d/set", modelMaxTTL.Milliseconds())}
			return Inherit(&Layout{}, modelKeys[0], seen, StoredVote{Vote: s.bidder(Exclusive, 0).Vote, Left: modelMaxTTL})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, readers := crashedReaders(t, 600)
			for range 2 {
				require.Equal(t, Result{Status: Blocked, Text: ExpiredReaders}, s.run(request(s))[0])
			}
			require.Contains(t, []Status{Done, Refilled}, s.status(request(s)))
			require.Len(t, s.storedEntries(modelKeys[0]), 1)

			s.model.advance(-tick)
			require.Equal(t, Blocked, s.status(renewing(readers[len(readers)-1])))
		})
	}
}

func (s orderRun) permit(seat, limit int) *bidder {
	b := s.bidder(Permit, 0)
	b.Vote.Seat, b.Vote.Limit = seat, limit
	return b
}

func TestExpiredPermitsAllGoAtOnce(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	permits := make([]*bidder, 300)
	for seat := range permits {
		permits[seat] = s.permit(seat, len(permits))
	}
	s.runAll(Done, permits, trying)
	s.model.advance(modelMaxTTL)
	require.Equal(t, Done, s.status(trying(s.bidder(Shared, 0))))
	require.Len(t, s.storedEntries(modelKeys[0]), 1)
}

func TestClockThatIsSetBackCostsTheSameBesideAnyNumberOfReaders(t *testing.T) {
	t.Parallel()
	reads := func(n int) int {
		s, _ := crashedReaders(t, n)
		s.model.advance(-time.Hour)
		first := s.reads(func() { require.Equal(t, Blocked, s.status(trying(s.bidder(Exclusive, 0)))) })
		for range n / 100 {
			s.status(trying(s.bidder(Exclusive, 0)))
		}
		s.model.advance(modelMaxTTL + time.Second)
		require.Empty(t, s.inspect(Exact, func() {}).Votes, "later scripts have cut the rest")
		return first
	}
	require.Equal(t, reads(500), reads(2000))
}
