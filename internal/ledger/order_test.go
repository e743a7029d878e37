package ledger

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

// indexes checks the form of a key's indexes. What they hold is only a hint.
func (r ledgerReader) indexes(key string) {
	for _, which := range []string{"s", "n", "w"} {
		if first, last, found := strings.Cut(r.take(Namespace+"index:"+which+":"+key), " "); found {
			r.list(map[string]entry{}, "entry:"+which, key, first, last)
		}
	}
}

// orderRun plays a written sequence on the script and on the model.
type orderRun struct {
	*scriptRun
	server *testbed.Process
}

func newOrderRun(t *testing.T) orderRun {
	server := bedtest.Master(t)
	hash, err := server.Admin().ScriptLoad(t.Context(), virtualTime+*luaSource()).Result()
	require.NoError(t, err)
	s := &scriptRun{t: t, Rand: rand.New(rand.NewPCG(1, 0)), model: newModel(modelKeys), ids: NewIDs(), hash: hash, seen: map[string]bool{}}
	for i := range s.dbs {
		db, limit := redis.NewClient(&redis.Options{Addr: server.Addr(), DB: i}), modelMaxTTL.Milliseconds()
		t.Cleanup(func() { require.NoError(t, db.Close()) })
		require.NoError(t, db.HSet(t.Context(), Layout{}.Ledger(0),
			Namespace+"marker", "id", Namespace+"maxttl", limit, Namespace+"ttlcap", limit).Err())
		s.dbs[i] = db
	}
	return orderRun{s, server}
}

// bidder returns one that ranks behind all before it. The names are places in modelKeys.
func (s orderRun) bidder(kind Kind, names ...int) *bidder {
	b := &bidder{Claim: &Claim{Layout: &Layout{}, Vote: Vote{ID: s.ids.Next(), Kind: kind, TTL: modelMaxTTL, Token: s.model.now}}}
	for _, name := range names {
		b.Keys = append(b.Keys, modelKeys[name])
	}
	b.ticket = Ticket{Time: s.model.now, ID: s.ids.Next(), Kind: kind, Life: modelMaxTTL}
	return b
}

func (s orderRun) ask(want Status, b *bidder) *bidder {
	s.t.Helper()
	s.batch(1, func() (Request, result) {
		got := s.model.acquire(b.Claim, b.Vote.Token, &b.ticket)
		require.Equal(s.t, want, got.Status)
		return b.Acquire(b.Vote.Token, &b.ticket), got
	})
	return b
}

func (s orderRun) crowd(n int, kind Kind, names ...int) {
	s.batch(n, func() (Request, result) {
		b := s.bidder(kind, names...)
		return b.Acquire(b.Vote.Token, &b.ticket), s.model.acquire(b.Claim, b.Vote.Token, &b.ticket)
	})
}

func (s orderRun) leave(b *bidder) {
	s.batch(1, func() (Request, result) { return s.release(b, ReleaseOptions{Drop: &b.ticket}, false) })
}

// calls returns how often a command ran during do, on one of the two databases.
func (s orderRun) calls(command string, do func()) int {
	require.NoError(s.t, s.server.Admin().ConfigResetStat(s.t.Context()).Err())
	do()
	text, err := testbed.Info(s.t.Context(), s.server, "commandstats", "cmdstat_"+command)
	require.NoError(s.t, err)
	text, _, _ = strings.Cut(strings.TrimPrefix(text, "calls="), ",")
	n, err := strconv.Atoi("0" + text)
	require.NoError(s.t, err)
	return n / len(s.dbs)
}

func TestTicketBehindAnotherCountsOnlyOnceThatHasGone(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	s.ask(Done, s.bidder(Shared, 0))
	writer := s.ask(Blocked, s.bidder(Exclusive, 0))
	first := s.ask(Blocked, s.bidder(Shared, 0, 1))
	s.leave(s.ask(Done, s.bidder(Exclusive, 1)))

	holder := s.ask(Done, s.bidder(Exclusive, 2))
	s.ask(Blocked, s.bidder(Exclusive, 1, 2))
	s.ask(Blocked, s.bidder(Exclusive, 2, 3))
	s.leave(holder)
	s.leave(s.ask(Done, s.bidder(Exclusive, 3))) // the last ticket is behind one that counts

	require.Equal(t, 1, s.calls("publish", func() { s.leave(writer) }))
	s.ask(Blocked, s.bidder(Exclusive, 3)) // the one in the middle is now behind the first
	s.ask(Done, first)
	s.finish()
}

func TestBlockedTicketsChangeNeitherOrderNorCost(t *testing.T) {
	t.Parallel()
	for name, block := range map[string]func(s orderRun, n int){
		"by another name's holder": func(s orderRun, n int) {
			s.ask(Done, s.bidder(Exclusive, 1))
			s.crowd(n, Exclusive, 0, 1)
		},
		"by another name's waiter": func(s orderRun, n int) {
			s.ask(Done, s.bidder(Shared, 1))
			s.ask(Blocked, s.bidder(Exclusive, 1))
			s.crowd(n, Shared, 0, 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reads := func(blocked int) int {
				s := newOrderRun(t)
				defer s.finish()
				holder := s.ask(Done, s.bidder(Exclusive, 0))
				block(s, blocked)
				return s.calls("hget", func() {
					first, second := s.ask(Blocked, s.bidder(Exclusive, 0)), s.ask(Blocked, s.bidder(Exclusive, 0))
					s.leave(holder)
					s.leave(s.ask(Blocked, s.bidder(Exclusive, 0)))
					s.ask(Blocked, second)
					s.leave(s.ask(Done, first))
					s.leave(s.ask(Done, second))
					s.ask(Done, s.bidder(Exclusive, 0))
				})
			}
			require.Equal(t, reads(20), reads(120))
		})
	}
}

func TestWriterBehindBlockedTicketsKeepsReadersOut(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	s.ask(Done, s.bidder(Shared, 0))
	early := s.bidder(Exclusive, 0, 1)
	s.crowd(70, Exclusive, 0, 1)
	s.ask(Done, s.bidder(Shared, 0))
	s.ask(Blocked, s.bidder(Exclusive, 0))
	s.ask(Blocked, early)
	s.ask(Blocked, s.bidder(Shared, 0))
	s.finish()
}

func TestWriterBehindManyReadersKeepsLaterReadersOut(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	holder := s.ask(Done, s.bidder(Exclusive, 0))
	s.crowd(70, Shared, 0)
	earlier := s.ask(Blocked, s.bidder(Shared, 0))
	first := s.ask(Blocked, s.bidder(Exclusive, 0))
	s.ask(Blocked, s.bidder(Exclusive, 0))
	s.leave(holder)
	s.leave(first)
	s.ask(Blocked, s.bidder(Shared, 0))
	s.ask(Done, earlier)
	s.finish()
}

func TestTicketThatCameBeforeTheBlockedOnesAheadOfItIsFound(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	holder := s.ask(Done, s.bidder(Exclusive, 0))
	s.ask(Done, s.bidder(Exclusive, 1))
	late := s.bidder(Exclusive, 0)
	late.ticket.Time += time.Millisecond.Microseconds()
	s.ask(Blocked, late)
	s.crowd(70, Exclusive, 0, 1)
	require.Equal(t, 1, s.calls("publish", func() { s.leave(holder) }))
	s.finish()
}

func TestTicketForSeveralNamesIsFoundOnceTheyAreFree(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	shared, own := s.ask(Done, s.bidder(Exclusive, 0)), s.ask(Done, s.bidder(Exclusive, 2))
	s.ask(Done, s.bidder(Exclusive, 1))
	s.crowd(70, Exclusive, 0, 1)
	both := s.ask(Blocked, s.bidder(Exclusive, 0, 2))
	s.leave(own)
	require.Equal(t, 1, s.calls("publish", func() { s.leave(shared) }))
	s.ask(Blocked, s.bidder(Exclusive, 0))
	s.ask(Done, both)
	s.finish()
}

// behindBlockedTickets has name 0 held, with more tickets for several names than a search
// passes one by one. It returns the holder.
func behindBlockedTickets(t *testing.T) (orderRun, *bidder) {
	s := newOrderRun(t)
	holder := s.ask(Done, s.bidder(Exclusive, 0))
	s.ask(Done, s.bidder(Exclusive, 1))
	s.crowd(9, Exclusive, 0, 1)
	return s, holder
}

const briefLife = 100 * time.Millisecond

func (s orderRun) waitBriefly() {
	b := s.bidder(Exclusive, 0)
	b.ticket.Life = briefLife
	s.ask(Blocked, b)
}

func TestWaiterBehindExpiredEntriesIsWokenAndNotPassed(t *testing.T) {
	t.Parallel()
	s, holder := behindBlockedTickets(t)
	s.waitBriefly()
	s.waitBriefly()
	s.ask(Blocked, s.bidder(Exclusive, 0))
	s.model.advance(2 * briefLife)
	require.Equal(t, 1, s.calls("publish", func() { s.leave(holder) }))
	s.ask(Blocked, s.bidder(Exclusive, 0))
}

func TestWaiterThatCameBehindAnExpiredTicketIsNotPassed(t *testing.T) {
	t.Parallel()
	s, holder := behindBlockedTickets(t)
	s.waitBriefly()
	s.model.advance(2 * briefLife)
	s.leave(holder)
	holder = s.ask(Done, s.bidder(Exclusive, 0))
	s.ask(Blocked, s.bidder(Exclusive, 0))
	s.leave(holder)
	s.ask(Blocked, s.bidder(Exclusive, 0))
}

func TestWaiterIsNotPassedOnceTheIndexedOneAheadHasLeft(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	holder := s.ask(Done, s.bidder(Exclusive, 0))
	s.ask(Done, s.bidder(Exclusive, 1))
	first, second := s.bidder(Exclusive, 0), s.bidder(Exclusive, 0)
	first.ticket.Time += 1000
	second.ticket.Time += 2000
	s.ask(Blocked, first)
	s.ask(Blocked, second)
	s.crowd(9, Exclusive, 0, 1) // later, with earlier ranks
	s.leave(first)
	s.leave(holder)
	s.model.advance(10 * time.Millisecond)
	s.ask(Blocked, s.bidder(Exclusive, 0))
}

func TestReaderDoesNotPassAWriterBehindATicketForSeveral(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	holder := s.ask(Done, s.bidder(Exclusive, 0))
	s.crowd(70, Shared, 0)
	s.ask(Blocked, s.bidder(Exclusive, 0, 1))
	s.ask(Blocked, s.bidder(Exclusive, 0))
	s.leave(holder)
	s.ask(Blocked, s.bidder(Shared, 0))
}
