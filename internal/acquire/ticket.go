package acquire

import (
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
)

// ticketLife is how long a ticket lasts unless its waiter stores it again. It bounds how long a waiter
// that is frozen or cut off holds up the queue.
const ticketLife = 1500 * time.Millisecond

// priority is what a call's ticket says of it: how it ranks, and for how long it wants the name.
type priority struct {
	rankedAt time.Time // when the call began, or its deadline once it is late
	// usefulUntil is when a grant would come too late, or zero. The ticket expires then, so
	// that the masters pass it over without being told.
	usefulUntil time.Time
	followed    bool // other calls wait behind it in its client
}

// ticketUse is what an attempt does with the ticket.
type ticketUse uint8

const (
	withoutTicket  ticketUse = iota // it ranks behind every waiter
	rankingTicket                   // it has its rank, but no master stores the ticket
	storingTicket                   // a master that refuses it stores the ticket
	offeringTicket                  // likewise, with an offer of the vote if the terms allow that
)

// refreshTicket makes the ticket if there is none, and gives it the life that it should have from now on.
func (b *bidder) refreshTicket(now time.Time, clusterTime int64) {
	if b.ticket == nil {
		b.ticket = &ledger.Ticket{Time: clusterTime - now.Sub(b.priority.rankedAt).Microseconds(), ID: b.IDs.Next()}
	}
	b.ticket.Kind, b.ticket.Limit, b.ticket.Life = b.terms.Kind, b.terms.Limit, min(ticketLife, b.terms.TTL)
	if until := b.priority.usefulUntil; !until.IsZero() {
		// Sub does not overflow for a far deadline, but a sum after it would.
		left := until.Add(time.Millisecond).Sub(now)
		b.ticket.Life = min(b.ticket.Life, max(left, time.Millisecond))
	}
}

// ticketFor returns the ticket that an attempt carries.
func (b *bidder) ticketFor(use ticketUse) *ledger.Ticket {
	switch use {
	case withoutTicket:
		return nil
	case rankingTicket:
		ranked := *b.ticket
		ranked.Life = 0
		return &ranked
	}
	return b.ticket
}

// takePriority gives the bidder another call's priority. If the rank changes, a stored ticket is moved
// on the masters too, or a new call would inherit the place of one that has given up.
func (b *bidder) takePriority(p priority) {
	by := p.rankedAt.Sub(b.priority.rankedAt)
	b.priority = p
	if by == 0 || b.ticket == nil {
		return
	}
	from := *b.ticket
	b.ticket.Time += by.Microseconds()
	if f := b.call.Fleet; b.stored {
		f.Tell(ledger.Move(f.Layout(), b.call.Keys, &from, b.ticket), f.All())
	}
}

// takePlace returns the ticket of a bidder that has yet to ask, for the caller to store. It is
// nil if cluster time is not known.
func (b *bidder) takePlace() *ledger.Ticket {
	now := time.Now()
	if clusterTime, known := b.call.Fleet.Time(b.call.Shard, now); known {
		b.refreshTicket(now, clusterTime)
		b.stored = true
	}
	return b.ticket
}

// keepPlace gives back the votes of a failed attempt, and stores the ticket in their place.
func (b *bidder) keepPlace(failed *ledger.Claim) *fleet.Round {
	b.stored = b.ticket != nil
	return b.giveBack(failed, ledger.ReleaseOptions{Store: b.ticket})
}

// withdraw gives back the votes of a failed attempt, and the ticket.
func (b *bidder) withdraw(failed *ledger.Claim) {
	if failed != nil || b.offered != nil || b.stored {
		b.withdrawal = b.giveBack(failed, ledger.ReleaseOptions{Drop: b.ticket, Stale: b.stored})
	}
	b.stored = false
}

// giveBack releases a vote that gave no lease, on every master that may have it. A nil claim
// stands for the one on offer. If there is none, the release only changes tickets.
func (b *bidder) giveBack(claim *ledger.Claim, options ledger.ReleaseOptions) *fleet.Round {
	if claim == nil {
		claim = b.nextClaim(0)
	}
	f := b.call.Fleet
	return f.Withdraw(b.newRelease(f, claim, b.terms.Terms, options))
}
