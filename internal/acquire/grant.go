package acquire

import (
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/hold"
	"github.com/quorate/quorate/internal/ledger"
)

// Grant is a vote that has won. Whoever has it must release the vote, and give up the turn.
type Grant struct {
	Vote
	Life      hold.Hold
	GrantedAt int64 // in cluster time
	// Turn is the line whose turn an exclusive hold has, or nil.
	Turn *Line
}

// Vote is a vote that the masters have granted, with all that is needed to release it.
type Vote struct {
	Terms
	Claim *ledger.Claim
	Fleet *fleet.Fleet

	ticket *ledger.Ticket // that its acquire carried
	stored bool           // a master that gave no vote may still have the ticket
}

func (b *bidder) grant(won bid) Grant {
	vote := Vote{Terms: b.terms, Claim: won.claim, Fleet: b.call.Fleet, ticket: b.ticket, stored: b.stored}
	return Grant{Vote: vote, Life: won.life, GrantedAt: won.clusterTimeAt(won.life.Granted())}
}

// Release takes a vote back. If remain is positive, as under HoldAtLeast, the vote stays on the
// masters for that much longer. If the hold has a line's turn, that passes to the next call.
func (e *Engine) Release(vote *Vote, remain time.Duration, turn *Line) *fleet.Round {
	options := ledger.ReleaseOptions{Remain: remain, Drop: vote.ticket, Stale: vote.stored}
	next, followed := turn.succeed(), false
	if next != nil {
		// The next call of this line has had no ticket so far. The release stores one for it, or the
		// masters would hand the name to another client's waiter that began later. Its acquire then
		// travels in the same batch, so that the name changes hands in one round trip.
		options.Store = next.takePlace()
		followed = options.Store != nil && next.call.Fleet == vote.Fleet && len(e.rounds) < maxRounds/2
		defer func() { go next.run(asking) }()
	}
	request, expires := e.newRelease(vote.Fleet, vote.Claim, vote.Terms.Terms, options)
	return vote.Fleet.Release(request, expires, followed)
}

// newRelease returns the release of a vote, and for how long a master may have that vote.
func (e *Engine) newRelease(f *fleet.Fleet, claim *ledger.Claim, terms hold.Terms, options ledger.ReleaseOptions) (ledger.Request, time.Duration) {
	options.Token, _ = f.Time(claim.Layout.Shard(claim.Keys[0]), time.Now())
	return claim.Release(options), max(terms.TTL, terms.AtLeast) + e.RoundTimeout
}

// GrantOf returns what a round that began at start, and was won, gives a hold.
func GrantOf(won *fleet.Round, start time.Time, ttl time.Duration) hold.Grant {
	until, allowed := won.ValidUntil(start, ttl)
	return hold.Grant{Start: start, Until: until, TTL: allowed}
}
