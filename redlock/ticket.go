package redlock

import (
	"time"

	"github.com/quorate/quorate/internal/ledger"
)

const ticketLife = time.Second

// ticketState is what the masters may have of a contender's ticket.
type ticketState uint8

const (
	notStored ticketState = iota
	storedPlain
	storedLeading // which a grant does not drop
)

// ticketUse is what an attempt does with the ticket.
type ticketUse uint8

const (
	withoutTicket ticketUse = iota // it ranks behind every waiter
	rankingTicket
	storingTicket // where it is refused
)

// newTicket ranks the contender by the cluster time at which it began.
func (w *contender) newTicket(began int64) *ledger.Ticket {
	return &ledger.Ticket{Time: began, ID: w.client.ids.Next(), Kind: w.kind, Limit: w.limit, Life: min(w.TTL, ticketLife)}
}

// ticketFor returns the ticket that an attempt carries.
func (w *contender) ticketFor(use ticketUse) *ledger.Ticket {
	switch {
	case use == withoutTicket:
		return nil
	case use == rankingTicket:
		ranked := *w.ticket
		ranked.Life = 0
		return &ranked
	case w.mustLead(w.line):
		w.stored = storedLeading
	}
	return turn{ticket: w.ticket, stored: w.stored}.toStore()
}

// toStore returns the turn's ticket as the masters should have it, or nil.
func (t turn) toStore() *ledger.Ticket {
	if t.stored != storedLeading {
		return t.ticket
	}
	leading := *t.ticket
	return &leading
}

// mustLead reports whether w's ticket has to stand for those behind it. While there are
// guests, whom it would keep out, their guard's does.
func (w *contender) mustLead(l *line) bool { return w.couldBePassed(l) && !l.HasGuests() }

// couldBePassed reports whether a later waiter of another client could be granted the name
// beside w, and so keep out one who is behind w in the line, which may be nil.
func (w *contender) couldBePassed(l *line) bool {
	all, unshared := l.Waiting()
	return w.kind == ledger.Shared && unshared > 0 || w.kind == ledger.Permit && all > 0
}

// keepPlace gives back a failed attempt's votes, and stores the ticket in their place.
func (w *contender) keepPlace(failed *ledger.Claim) {
	w.stored = max(w.stored, storedPlain)
	w.giveBack(failed, ledger.ReleaseOptions{Store: turn{ticket: w.ticket, stored: w.stored}.toStore()})
}

// withdraw gives back a failed attempt's votes, if any, and the ticket.
func (w *contender) withdraw(failed *ledger.Claim) { w.yield(failed, nil) }

// yield is withdraw that also stores another's ticket, which may be nil.
func (w *contender) yield(failed *ledger.Claim, next *ledger.Ticket) {
	if failed == nil && (w.stored != notStored || next != nil) { // the claim on offer, if there is one
		failed = w.newClaim(0)
	}
	if failed != nil {
		w.withdrawal = w.giveBack(failed, ledger.ReleaseOptions{Drop: w.ticket, Stale: w.stored != notStored, Store: next})
	}
	w.stored = notStored
}

// passTurn ends a wait, unless its hold has taken the turn. The next in line takes the
// contender's place on the masters in the same step, so that no waiter of another client
// finds a gap between the two.
func (w *contender) passTurn(failed *ledger.Claim) {
	if w.line == nil {
		return
	}
	next := w.line.Next()
	invited, seats := w.invite(next)
	nextTurn := turnFor(next, w.line)
	nextTurn.seats = seats
	w.yield(failed, nextTurn.toStore())
	for _, each := range invited {
		each.to.Turn <- each.turn
	}
	if next != nil {
		next.Turn <- nextTurn
	}
}

// turnFor returns the ticket that the one ahead stores for the next, which may be nil.
// There is none if cluster time is not known.
func turnFor(next *place, l *line) turn {
	if next == nil {
		return turn{}
	}
	w := next.Waiter // which has its ticket already, if it is asking as a guest
	t := turn{ticket: w.ticket, stored: storedPlain}
	if t.ticket == nil {
		began, known := w.fleet.Time(w.shard, w.began)
		if !known {
			return turn{}
		}
		t.ticket = w.newTicket(began)
	}
	if w.mustLead(l) {
		t.stored = storedLeading
	}
	return t
}
