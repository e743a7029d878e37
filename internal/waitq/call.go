package waitq

import (
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
)

// The one with the turn may call waiters that can hold the name side by side. A guest
// asks the masters once, and keeps its place meanwhile. The guard is the waiter behind
// the last guest.

// role is what a waiter has been called as, until it has answered.
type role uint8

const (
	uncalled role = iota
	guest
	guard
)

// Room is what a winner saw of the room beside it.
type Room struct {
	Kind  ledger.Kind
	Limit int   // of a semaphore
	Seats []int // that were free
}

// Outlook is what a line has learnt since its last obstacle.
type Outlook struct {
	Room  *Room // nil unless there has been a win since the last TakeOutlook
	Quits int   // how many have given up at the front
}

// ReportRoom notes a win that leaves room for others.
func (l *Line[W, T]) ReportRoom(room *Room) {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	l.outlook = Outlook{Room: room}
}

// TakeOutlook is for one that passes the turn on. A Room is returned only once.
func (l *Line[W, T]) TakeOutlook(won bool) Outlook {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	if !won {
		l.outlook.Quits++
	}
	outlook := l.outlook
	l.outlook.Room = nil
	return outlook
}

// Call makes guests of the first n waiters, up to one that does not fit. It returns
// those that were not called already, and their guard or nil; the caller must send
// something to each. With room, a line that has no other waiter is open.
func (l *Line[W, T]) Call(n int, room bool, fits func(W) bool) (guests []*Place[W, T], behind *Place[W, T]) {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	for element := l.behind.Front(); element != nil; element = element.Next() {
		p := element.Value.(*Place[W, T])
		if n == 0 || !fits(p.Waiter) {
			behind = p
			break
		}
		n--
		if p.role == uncalled {
			p.role = guest
			guests = append(guests, p)
		}
	}
	l.guests += len(guests)
	l.open = room && behind == nil
	if len(guests) == 0 || behind == nil || behind.role != uncalled {
		return guests, nil
	}
	behind.role = guard
	return guests, behind
}

// HasGuests reports whether any that are behind are asking. A nil line has none.
func (l *Line[W, T]) HasGuests() bool {
	if l == nil {
		return false
	}
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	return l.guests > 0
}

// MustJoin reports whether key has a line that is not open.
func (ls *Lines[W, T]) MustJoin(key string) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	line := ls.lines[key]
	return line != nil && !line.open
}

// Stay answers a call: the waiter goes on waiting.
func (p *Place[W, T]) Stay() {
	p.line.owner.mu.Lock()
	defer p.line.owner.mu.Unlock()
	p.line.dismiss(p)
	p.role = uncalled
}

// Go answers a call, and gives up the place. It returns false as Leave does for the turn.
func (p *Place[W, T]) Go() bool {
	p.line.owner.mu.Lock()
	defer p.line.owner.mu.Unlock()
	if p.element == nil {
		return false
	}
	p.line.remove(p)
	return true
}

func (l *Line[W, T]) dismiss(p *Place[W, T]) {
	if p.role != guest {
		return
	}
	p.role = uncalled
	l.guests--
	if l.guests == 0 {
		server.Signal(l.joined)
	}
}
