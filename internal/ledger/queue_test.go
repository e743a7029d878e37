package ledger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// busyQueue returns a run with a held name, and n waiters behind it that offer their votes.
func busyQueue(t *testing.T, n int) (s orderRun, waiters []*bidder) {
	s = newOrderRun(t)
	require.Equal(t, Done, s.status(acquiring(s.bidder(Exclusive, 0))))
	for range n {
		waiters = append(waiters, s.offerer())
	}
	s.runAll(Blocked, waiters, acquiring)
	return s, waiters
}

func (s orderRun) offerer() *bidder {
	b := s.bidder(Exclusive, 0)
	b.Offers = true
	return b
}

// With an index, no request on the name takes a shortcut.
func TestTicketThatLapsesStartsNoIndex(t *testing.T) {
	t.Parallel()
	s, _ := busyQueue(t, 1)
	lapsing := s.offerer()
	lapsing.ticket.Life = tick
	require.Equal(t, Blocked, s.status(acquiring(lapsing)))
	s.model.advance(2 * tick)
	require.Equal(t, Blocked, s.status(acquiring(s.offerer())))
	require.False(t, s.dbs[0].HExists(t.Context(), Layout{}.Ledger(0), Namespace+"index:s:"+modelKeys[0]).Val())
}

func TestTicketThatJoinsALongSlowQueueIsFarBackAtOnce(t *testing.T) {
	t.Parallel()
	s, waiters := busyQueue(t, 20)
	s.model.advance(300 * time.Millisecond)
	require.True(t, s.run(acquiring(waiters[17]))[0].Far)
	require.True(t, s.run(acquiring(s.offerer()))[0].Far)
}
