// Package waitq is the waiting that happens inside one client: a line per name,
// of which only the front talks to the masters, and the inboxes of the masters'
// wake-ups.
package waitq

import (
	"sync"

	"github.com/quorate/quorate/internal/server"
)

// Lines holds a line for each name that is being waited for or held. A waiter is
// a W, and passes a T on with the turn. The zero value is ready.
type Lines[W, T any] struct {
	mu    sync.Mutex
	lines map[string]*Line[W, T]
}

// Line is the goroutines that want one name. Exactly one has the turn, and must
// pass it on with Next; the line exists until none is left to take it.
type Line[W, T any] struct {
	owner *Lines[W, T]
	key   string

	// Under owner.mu:
	first, last *Place[W, T]
	behind      int
	unshared    int           // of those behind, how many are not Shared
	joined      chan struct{} // made by Joined
	holding     bool          // the one with the turn has the lock, and so is no waiter
	obstacle    error         // what the one with the turn last ran into
}

// Place is one goroutine's place in a line.
type Place[W, T any] struct {
	Waiter W
	Shared bool // it wants a read lock

	line       *Line[W, T]
	turn       chan T
	prev, next *Place[W, T]
	queued     bool
}

// Join puts p at the end of the line for key. If that makes it first, it has the
// turn at once. It returns nil if there are already limit waiters.
func (ls *Lines[W, T]) Join(key string, p *Place[W, T], limit int) (line *Line[W, T], first bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	line = ls.lines[key]
	if line == nil {
		if ls.lines == nil {
			ls.lines = map[string]*Line[W, T]{}
		}
		line = &Line[W, T]{owner: ls, key: key}
		ls.lines[key] = line
		return line, true
	}
	if line.behind >= limit || !line.holding && line.behind+1 >= limit {
		return nil, false
	}
	p.line, p.turn, p.prev, p.queued = line, make(chan T, 1), line.last, true
	if line.last == nil {
		line.first = p
	} else {
		line.last.next = p
	}
	line.last = p
	line.behind++
	if !p.Shared {
		line.unshared++
	}
	server.Signal(line.joined)
	return line, false
}

// Behind returns how many wait for the turn on key.
func (ls *Lines[W, T]) Behind(key string) int {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if line := ls.lines[key]; line != nil {
		return line.behind
	}
	return 0
}

// Exists reports whether key has a line.
func (ls *Lines[W, T]) Exists(key string) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.lines[key] != nil
}

// Turn yields what the one ahead passes on with the turn.
func (p *Place[W, T]) Turn() <-chan T { return p.turn }

// Call tells a place returned by Next that it has the turn.
func (p *Place[W, T]) Call(passed T) { p.turn <- passed }

// Leave gives up the place. If it returns false it was too late: the turn is about to
// come, and must be used or passed on.
func (p *Place[W, T]) Leave() bool {
	p.line.owner.mu.Lock()
	defer p.line.owner.mu.Unlock()
	if !p.queued {
		return false
	}
	p.line.unlink(p)
	return true
}

func (l *Line[W, T]) unlink(p *Place[W, T]) {
	if p.prev == nil {
		l.first = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		l.last = p.prev
	} else {
		p.next.prev = p.prev
	}
	p.prev, p.next, p.queued = nil, nil, false
	l.behind--
	if !p.Shared {
		l.unshared--
	}
}

// Next gives up the turn. It returns the place that gets it, which the caller
// must then Call, or nil if the line has ended.
func (l *Line[W, T]) Next() *Place[W, T] {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	next := l.first
	if next == nil {
		delete(l.owner.lines, l.key)
	} else {
		l.unlink(next)
	}
	return next
}

// Crowded reports whether anyone waits for the turn.
func (l *Line[W, T]) Crowded() bool {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	return l.first != nil
}

// OnlyShared reports whether all who wait for the turn, if any, are Shared.
func (l *Line[W, T]) OnlyShared() bool {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	return l.unshared == 0
}

// Joined returns a channel that tells the one with the turn of those who join after
// the first call.
func (l *Line[W, T]) Joined() <-chan struct{} {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	if l.joined == nil {
		l.joined = make(chan struct{}, 1)
	}
	return l.joined
}

// Report tells those behind whether the one with the turn has the lock, and what
// is in their way. A nil obstacle leaves the last one standing.
func (l *Line[W, T]) Report(holding bool, obstacle error) {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	l.holding = holding
	if obstacle != nil {
		l.obstacle = obstacle
	}
}

// Obstacle returns what was last reported, or nil.
func (l *Line[W, T]) Obstacle() error {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	return l.obstacle
}
