// Package waitq passes what the masters publish to the goroutines of one client that wait for it.
// Despite its name it keeps no order among them; that is done by package acquire and the Lua.
//
// There are two kinds of message. A wake-up tells the owner of a ticket that its turn may have come, and
// may carry a hand-off. An announcement tells those who watch a name that its holders have changed. A
// client subscribes at most once to each kind on each master, and all its goroutines share that.
//
// # Invariants
//
//   - Delivery never blocks, since one slow goroutine would hold up the messages of all others.
//     Several messages may therefore arrive as one signal.
//   - A message may be lost, so every receiver also has a timer. Nothing here decides that a
//     hand-off counts; package acquire does that.
//
// Read inbox.go for wake-ups, and then watchers.go for announcements.
package waitq

import (
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// Inboxes routes the masters' wake-ups to the waiters they are meant for. The zero
// value is ready.
type Inboxes struct {
	// No other mutex is locked under mu.
	mu   sync.Mutex
	open map[ledger.ID]*Inbox
	// An inbox is opened only once its waiter has been refused, and a wake-up may come
	// before the refusal. So the last ones that found no inbox are kept.
	unclaimed      [128]server.Wake
	unclaimedCount atomic.Uint64 // grows under mu
}

// Position returns a point in the stream of wake-ups. A waiter takes one before its first request, and
// passes it to Open, which then finds the wake-ups that came in between.
func (all *Inboxes) Position() uint64 { return all.unclaimedCount.Load() }

// Inbox collects one waiter's wake-ups.
type Inbox struct {
	woken   chan struct{}
	masters atomic.Uint64
	seat    atomic.Int32 // one more than a seat that came free; 0 for none
	// handOffs has the last hand-off that each master has sent, or nil.
	handOffs [server.MaxMasters]atomic.Pointer[ledger.HandOff]
}

// Open returns an inbox for a ticket's wake-ups from a Position on, until Close.
func (all *Inboxes) Open(ticket ledger.ID, position uint64) *Inbox {
	inbox := &Inbox{woken: make(chan struct{}, 1)}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open == nil {
		all.open = map[ledger.ID]*Inbox{}
	}
	all.open[ticket] = inbox
	const kept = uint64(len(all.unclaimed))
	count := all.unclaimedCount.Load()
	for n := count - min(count-position, kept); n < count; n++ {
		if wake := all.unclaimed[n%kept]; wake.All || wake.Ticket == ticket {
			inbox.add(wake)
		}
	}
	return inbox
}

// Close forgets a ticket's inbox.
func (all *Inboxes) Close(ticket ledger.ID) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, ticket)
}

// Deliver passes a wake-up on. It never blocks.
func (all *Inboxes) Deliver(wake server.Wake) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if wake.All {
		for _, inbox := range all.open {
			inbox.add(wake)
		}
	} else if inbox := all.open[wake.Ticket]; inbox != nil {
		inbox.add(wake)
		return
	}
	all.unclaimed[(all.unclaimedCount.Add(1)-1)%uint64(len(all.unclaimed))] = wake
}

func (in *Inbox) add(wake server.Wake) {
	if wake.Seat >= 0 {
		in.seat.Store(int32(wake.Seat) + 1)
	}
	if wake.HandOff != nil {
		in.handOffs[wake.Master].Store(wake.HandOff)
	}
	in.masters.Or(uint64(quorum.Of(wake.Master)))
	server.Signal(in.woken)
}

// Woken signals that Masters may have grown.
func (in *Inbox) Woken() <-chan struct{} { return in.woken }

// Masters returns the masters that have sent a wake-up since Reset.
func (in *Inbox) Masters() quorum.Set { return quorum.Set(in.masters.Load()) }

// HandOffs returns the last of each of n masters, or nil for one that has sent none.
func (in *Inbox) HandOffs(n int) []*ledger.HandOff {
	last := make([]*ledger.HandOff, n)
	for i := range last {
		last[i] = in.handOffs[i].Load()
	}
	return last
}

// Reset forgets the wake-ups so far, and returns the last seat that one of them
// said was free, or -1.
func (in *Inbox) Reset() (seat int) {
	in.masters.Store(0)
	return int(in.seat.Swap(0)) - 1
}
