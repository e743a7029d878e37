package ledger

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const foreignValue = "another library's"

// modelKeys look like parts of a record, and have a token bucket each.
var modelKeys = []string{"a", "*b c", "-", "0001:\n"}

// TestScriptAgreesWithAModel runs random batches three ways: with shortcuts, with
// the general verbs alone, and on a naive model.
func TestScriptAgreesWithAModel(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	seen, handOffs := map[string]bool{}, 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := b.newRun(t, seed)
			s.seen = seen
			s.queueing = seed >= 32
			s.play()
			handOffs += s.model.handOffs
		})
	}
	require.Greater(t, handOffs, 50)
	for _, outcome := range []string{"A", "Am", "Ah", "Ab", "N", "Nf", "Nh", "Nb", "S", "Sg", "T", "Tg", "R", "Ra", "V", "Va", "F", "B"} {
		require.True(t, seen[outcome], "no operation had the verb and result %q", outcome)
	}
}

// scriptRun is one random sequence. The first database takes shortcuts.
type scriptRun struct {
	*rand.Rand
	*bed
	t     *testing.T
	model *model
	ids   *IDs
	seen  map[string]bool

	kinds   []Kind
	crowded bool // with tickets, tombstones and several names, which rule out the shortcuts
	// queueing is for exclusive waiters on two names, who mostly come in order and offer their votes.
	queueing bool
	// comparing has the released script run the second database, and leaves out what it does otherwise by design.
	comparing bool
	bidders   []*bidder
	log       []string
}

type bidder struct {
	*Claim
	ticket   Ticket
	replaces *Vote
}

func (s *scriptRun) play() {
	defer func() {
		if s.t.Failed() {
			s.t.Log(strings.Join(s.log[max(0, len(s.log)-25):], "\n"))
		}
	}()
	s.kinds = [][]Kind{{Exclusive}, {Shared}, {Permit}, {Exclusive, Shared, Permit}}[s.IntN(4)]
	s.crowded = s.IntN(3) > 0
	if s.queueing {
		s.kinds, s.crowded = []Kind{Exclusive}, false
	}
	for range 100 {
		s.model.advance(s.ticks(4) - tick)
		if s.IntN(40) == 0 {
			s.intrude()
		}
		s.batch(1+s.IntN(6), s.randomOp)
		if s.IntN(10) == 0 {
			s.sweep()
		}
	}
	s.finish()
}

// finish releases everything or lets it expire, and checks that nothing is left.
func (s *scriptRun) finish() {
	if s.IntN(2) == 0 {
		for _, b := range s.bidders {
			s.batch(1, func() (Request, result) { return s.release(b, ReleaseOptions{Drop: &b.ticket}, false) })
		}
	}
	s.model.advance(2 * modelMaxTTL)
	s.sweep()
	left := s.snapshot(0)
	require.Empty(s.t, left.plain)
	for field := range left.ledger {
		require.Regexp(s.t, lastingField, field)
	}
}

func (s *scriptRun) ticks(most int) time.Duration { return time.Duration(1+s.IntN(most)) * tick }

func (s *scriptRun) newBidder() *bidder {
	vote := Vote{ID: s.ids.Next(), Kind: s.kinds[s.IntN(len(s.kinds))], TTL: s.ticks(20), Token: s.model.now + s.Int64N(1e5)}
	vote.Label = scramble(s.Rand, 3, "host", " ", "*", "\n", "-")
	if vote.Kind == Permit {
		vote.Limit = 3 + s.IntN(12)/11
		vote.Seat = s.IntN(vote.Limit)
	}
	keys := slices.Clone(modelKeys)
	s.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	if keys = keys[:1+s.IntN(3)]; !s.crowded || vote.Kind == Permit || s.IntN(2) == 0 {
		keys = keys[:1]
	}
	if s.queueing {
		keys = modelKeys[s.IntN(2):][:1]
	}
	offers := vote.Kind == Exclusive && len(keys) == 1 && s.IntN(5) > 0
	b := &bidder{Claim: &Claim{Layout: &Layout{}, Keys: keys, Vote: vote, Offers: offers}}
	b.ticket = Ticket{Time: s.model.now - s.Int64N(1e5), ID: s.ids.Next(), Kind: vote.Kind, Limit: vote.Limit}
	if s.crowded || s.queueing {
		b.ticket.Life = s.ticks(12) - tick
	}
	if s.comparing && len(keys) > 1 {
		b.ticket.Life = 0
	}
	if s.queueing && s.IntN(5) > 0 {
		b.ticket.Time = s.model.now
	}
	s.bidders = append(s.bidders, b)
	return b
}

// randomOp returns an operation, which may be late or repeated, and applies it to the model.
func (s *scriptRun) randomOp() (Request, result) {
	m, choice := s.model, s.IntN(20)
	if choice < 5 || len(s.bidders) == 0 {
		return s.acquire(s.newBidder())
	}
	b := s.bidders[len(s.bidders)-1-s.IntN(min(len(s.bidders), 8))]
	switch {
	case choice < 7:
		return s.acquire(b)
	case choice == 7 && !s.comparing:
		from := b.ticket
		b.ticket.Time, b.ticket.ID = m.now-s.Int64N(1e5), s.ids.Next()
		return Move(b.Layout, b.Keys, &from, &b.ticket), m.move(b.Claim, &from, &b.ticket)
	case choice < 11:
		atLeast := s.ticks(30) * time.Duration(s.IntN(4)/3)
		return b.Renew(atLeast), m.renew(b.Claim, atLeast)
	case choice == 11:
		b.Vote.Token += s.Int64N(100)
		return b.Raise(), m.raise(b.Claim)
	case choice < 17 || !s.crowded:
		return s.release(b, ReleaseOptions{Drop: []*Ticket{nil, &b.ticket}[s.IntN(2)]}, s.crowded && s.IntN(4) == 0)
	case choice == 17:
		return s.release(b, []ReleaseOptions{{Remain: s.ticks(20)}, {Store: &b.ticket}}[s.IntN(2)], s.IntN(4) == 0)
	case choice == 18:
		one := &Claim{Layout: b.Layout, Keys: b.Keys[s.IntN(len(b.Keys)):][:1], Vote: b.Vote}
		if b.Vote.Token%4 == 0 && !s.comparing {
			return one.ForceRevoke(), m.forceRevoke(one)
		}
		return one.Revoke(), m.revoke(one)
	}
	heir := &bidder{Claim: &Claim{Layout: b.Layout, Keys: b.Keys, Vote: b.Vote}, ticket: b.ticket, replaces: &b.Vote}
	heir.Vote.ID, heir.Vote.Token = s.ids.Next(), m.now
	s.bidders = append(s.bidders, heir)
	return s.acquire(heir)
}

func (s *scriptRun) acquire(b *bidder) (Request, result) {
	if b.replaces != nil {
		return b.Swap(b.replaces.ID), s.model.swap(b.Claim, *b.replaces)
	}
	mark, ticket := b.Vote.Token+2000*s.Int64N(2), []*Ticket{nil, &b.ticket, &b.ticket}[s.IntN(3)]
	return b.Acquire(mark, ticket), s.model.acquire(b.Claim, mark, ticket)
}

func (s *scriptRun) release(b *bidder, p ReleaseOptions, straggling bool) (Request, result) {
	// Whether a release of a free name looks for a next waiter depends on what has been swept.
	if len(s.model.of(b.Claim)[0].votes) > 0 && p.Remain == 0 && p.Store == nil {
		p.Token = s.model.now + s.Int64N(3e5)
	}
	op := b.Release(p)
	if straggling {
		b.sends.unanswered.Store(1)
		op.wire = *op.Wire(0)
	}
	return op, s.model.release(b.Claim, p, straggling)
}

// intrude puts another library's lock in place of a plain key, as after an eviction.
func (s *scriptRun) intrude() {
	key, until := modelKeys[s.IntN(len(modelKeys))], s.model.after(s.ticks(8))
	s.model.names[key].foreign = until
	s.log = append(s.log, fmt.Sprintf("foreign at %q until %d", key, until))
	for _, db := range s.dbs {
		require.NoError(s.t, db.Set(s.t.Context(), key, foreignValue, time.Hour).Err())
		require.NoError(s.t, db.HSet(s.t.Context(), "test:expiry", key, until).Err())
	}
}

func (s *scriptRun) batch(size int, next func() (Request, result)) {
	ops, want := make([]Request, size), make([]result, size)
	s.log = append(s.log, fmt.Sprint("batch at ", s.model.now))
	for i := range ops {
		ops[i], want[i] = next()
		s.log = append(s.log, fmt.Sprintf("  %q %q: %+v", ops[i].Keys, ops[i].wire, want[i]))
	}
	results, stored := s.send(0, withShortcuts, ops...), s.snapshot(0)
	if s.comparing {
		s.requireReleaseAgrees(ops, results)
	} else {
		require.Equal(s.t, s.send(1, withVerbs, ops...), results, "results of the shortcuts")
		require.Equal(s.t, s.snapshot(1), stored, "state after the shortcuts")
	}
	for i, text := range results {
		reply := parseResult(text)
		require.Equal(s.t, want[i], result{reply.Status, reply.Mark}, "operation %d gave %q", i, text)
		s.seen[string(ops[i].Verb)+text[:min(1, len(text))]] = true
	}
	requireStores(s.t, s.model, stored)
}

// sweep goes through each ledger on its own, as their pages may differ.
func (s *scriptRun) sweep() {
	s.log = append(s.log, fmt.Sprint("sweep at ", s.model.now))
	for db := range s.dbs {
		for ended := false; !ended; {
			_, ended = ParseSweep(s.send(db, withShortcuts, Sweep(0, true))[0][1:])
			requireStores(s.t, s.model, s.snapshot(db))
		}
	}
}
