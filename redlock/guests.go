package redlock

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/waitq"
	"github.com/quorate/quorate/quorum"
)

// A line that let in one reader or permit per round trip would never drain. So those
// behind the next in line may ask beside it, as guests. Each has its own ticket on the
// masters before the front drops its own, and so has their guard, which leads for the rest.

const (
	// mostGuests is about one batch of a lane.
	mostGuests = 256
	// Storing a ticket wakes all before it, up to one that leads. Among few that costs little.
	fewGuests = 4
)

// call is what a waiter is asked to do while it keeps its place.
type call uint8

const (
	noCall call = iota
	callGuest
	callGuard
)

// invitation is a call whose ticket is stored, and that is yet to be sent.
type invitation struct {
	to   *place
	turn turn
}

// reportRoom tells the line what a round that w has won says of the room beside it.
func (w *contender) reportRoom(won *fleet.Round) {
	w.won = true
	if w.kind == ledger.Exclusive {
		return
	}
	w.line.ReportRoom(&waitq.Room{Kind: w.kind, Limit: w.limit, Seats: w.freeSeats(won)})
}

// freeSeats returns those that every granting master has free. Their order is random,
// as other clients see the same.
func (w *contender) freeSeats(won *fleet.Round) (free []int) {
	for seat := range w.limit {
		if seat != w.seat {
			free = append(free, seat)
		}
	}
	for _, ballot := range won.Ballots() {
		_, seats := ballot.Reply.Blocker()
		if ballot.Answer == quorum.Yes && len(seats) == w.limit {
			free = slices.DeleteFunc(free, func(seat int) bool { return seats[seat] != '0' })
		}
	}
	rand.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	return free
}

// invite calls those that may ask beside next, and stores their tickets. It also returns
// the free seats that it knows of, which begin with that of next.
func (w *contender) invite(next *place) (invited []invitation, seats []int) {
	if next == nil || next.Waiter.kind == ledger.Exclusive {
		return nil, nil
	}
	first := next.Waiter
	n, seats, room := first.company(w.line.TakeOutlook(w.won))
	began, known := w.fleet.Time(w.shard, w.began)
	if !known || n == 0 && !room {
		return nil, nil
	}
	guests, guard := w.line.Call(n, room, func(other *contender) bool { return other.kind == first.kind && other.limit == first.limit })

	// Only the one with the turn gives a ticket to a waiter in the line.
	// Ranks must rise along the line, or a ticket would keep out those ahead of its waiter.
	var last int64
	ticketOf := func(other *contender) *ledger.Ticket {
		if other.ticket == nil {
			other.ticket = other.newTicket(began + other.began.Sub(w.began).Microseconds())
		}
		if other.ticket.Time <= last && other.stored == notStored {
			other.ticket = other.newTicket(last + 1)
		}
		last = max(last, other.ticket.Time)
		return other.ticket
	}
	ahead := turn{ticket: ticketOf(first), stored: storedLeading}
	if len(guests) > fewGuests {
		guests[0].Waiter.store(ahead) // until it gets the turn
	}
	for i, guest := range guests {
		t := turn{call: callGuest, ticket: ticketOf(guest.Waiter), stored: storedPlain}
		if len(seats) > 0 {
			t.seats = seats[1+i:]
		}
		invited = append(invited, invitation{guest, t})
	}
	if guard != nil {
		t := turn{call: callGuard, ticket: ticketOf(guard.Waiter), stored: storedPlain}
		if guard.Waiter.couldBePassed(w.line) {
			t.stored = storedLeading
		}
		invited = append(invited, invitation{guard, t})
	}
	for _, each := range invited {
		each.to.Waiter.store(each.turn)
	}
	return invited, seats
}

// company returns how many may ask beside w, and whether a win has shown room for w.
func (w *contender) company(outlook waitq.Outlook) (n int, seats []int, room bool) {
	seen := outlook.Room
	switch {
	case seen == nil || seen.Kind != w.kind || seen.Limit != w.limit:
		// In a long line, each may come to the front too late to hear an answer. Then
		// ever later ones ask, until one of them does.
		return min(max(outlook.Quits-1, 0), mostGuests), nil, false
	case w.kind == ledger.Shared:
		return mostGuests, nil, true
	case len(seen.Seats) == 0:
		return 0, nil, false
	}
	return min(len(seen.Seats)-1, mostGuests), seen.Seats, true
}

// store puts a turn's ticket on the masters. The contender must be waiting for its call.
func (w *contender) store(t turn) *fleet.Round {
	return w.giveBack(w.newClaim(0), ledger.ReleaseOptions{Store: t.toStore()})
}

// askAsGuest makes one attempt. A guest that is refused leaves its ticket standing.
func (w *contender) askAsGuest(ctx context.Context) (b bid, won bool) {
	w.prepare()
	b, err := w.attempt(ctx, storingTicket)
	if err == nil {
		return b, true
	}
	if !err.is(ErrConfig) { // which is no news for the others, and which it meets again at its turn
		w.note(ctx, err)
	}
	if err.is(ErrHeld) {
		w.keepPlace(b.claim)
	} else {
		w.withdraw(b.claim)
	}
	return bid{}, false
}

// beginAsGuest takes a guest that has won out of the line.
func (w *contender) beginAsGuest(b bid) (*Lease, *failure) {
	w.reportRoom(b.round)
	left := w.place.Go()
	if left {
		return w.begin(b)
	}
	// The turn has come meanwhile, and its ticket may have been stored after the grant.
	passed := <-w.place.Turn
	lease, err := w.begin(b)
	w.stored = max(w.stored, passed.stored)
	w.passTurn(nil)
	return lease, err
}
