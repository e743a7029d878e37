// Package waitq is the waiting that happens inside one client: a line per name,
// of which only the front talks to the masters, and the bells that the masters'
// wake-ups ring.
package waitq

import "sync"

// Lines holds a line for each name that is being waited for or held. The zero
// value is ready.
type Lines[T any] struct {
	mu    sync.Mutex
	lines map[string]*Line[T]
}

// Line is the goroutines that want one name. Exactly one has the turn, and must
// pass it on with Next; the line exists until none is left to take it.
type Line[T any] struct {
	owner *Lines[T]
	key   string

	// Under owner.mu:
	first, last *Place[T]
	behind      int
	unshared    int           // of those behind, how many are not Shared
	joined      chan struct{} // made by Joined
	holding     bool          // the one with the turn has the lock, and so is no waiter
	obstacle    error         // what the one with the turn last ran into
}

// Place is one goroutine's place in a line.
type Place[T any] struct {
	Value  T
	Shared bool // it wants a read lock

	line       *Line[T]
	turn       chan struct{}
	prev, next *Place[T]
	queued     bool
}

// Join puts p at the end of the line for key. If that makes it first, it has the
// turn at once. It returns nil if there are already limit waiters.
func (ls *Lines[T]) Join(key string, p *Place[T], limit int) (line *Line[T], first bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if line = ls.lines[key]; line == nil {
		if ls.lines == nil {
			ls.lines = map[string]*Line[T]{}
		}
		line = &Line[T]{owner: ls, key: key}
		ls.lines[key] = line
		return line, true
	}
	if line.behind >= limit || !line.holding && line.behind+1 >= limit {
		return nil, false
	}
	p.line, p.turn, p.prev, p.queued = line, make(chan struct{}), line.last, true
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
	select {
	case line.joined <- struct{}{}:
	default:
	}
	return line, false
}

// Behind returns how many wait for the turn on key, and whether it has a line.
func (ls *Lines[T]) Behind(key string) (n int, exists bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if line := ls.lines[key]; line != nil {
		return line.behind, true
	}
	return 0, false
}

// Turn is closed when the place has been given the turn.
func (p *Place[T]) Turn() <-chan struct{} { return p.turn }

// Call tells a place returned by Next that it has the turn.
func (p *Place[T]) Call() { close(p.turn) }

// Leave gives up the place. If it returns false it was too late: Turn is about to
// be closed, and the turn must be used or passed on.
func (p *Place[T]) Leave() bool {
	p.line.owner.mu.Lock()
	defer p.line.owner.mu.Unlock()
	if !p.queued {
		return false
	}
	p.line.unlink(p)
	return true
}

func (l *Line[T]) unlink(p *Place[T]) {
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
func (l *Line[T]) Next() *Place[T] {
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

// Pass is Next and Call in one.
func (l *Line[T]) Pass() {
	if next := l.Next(); next != nil {
		next.Call()
	}
}

// Crowded reports whether anyone waits for the turn.
func (l *Line[T]) Crowded() bool {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	return l.first != nil
}

// OnlyShared reports whether all who wait for the turn, if any, are Shared.
func (l *Line[T]) OnlyShared() bool {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	return l.unshared == 0
}

// Joined returns a channel that tells the one with the turn of those who join after
// the first call.
func (l *Line[T]) Joined() <-chan struct{} {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	if l.joined == nil {
		l.joined = make(chan struct{}, 1)
	}
	return l.joined
}

// Report tells those behind whether the one with the turn has the lock, and what
// is in their way. A nil obstacle leaves the last one standing.
func (l *Line[T]) Report(holding bool, obstacle error) {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	if l.holding = holding; obstacle != nil {
		l.obstacle = obstacle
	}
}

// Obstacle returns what was last reported, or nil.
func (l *Line[T]) Obstacle() error {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	return l.obstacle
}
