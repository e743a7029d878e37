// Package waitq is the waiting that happens inside one client: a line per name,
// of which only the front and its guests talk to the masters, and the inboxes of the masters'
// wake-ups.
package waitq

import (
	"container/list"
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
	behind   list.List     // of *Place
	unshared int           // of those behind, how many are not Shared
	joined   chan struct{} // made by Joined
	holding  bool          // the one with the turn has the lock, and so is no waiter
	obstacle error         // what the one with the turn last ran into
	outlook  Outlook
	guests   int  // of those behind
	open     bool // all in it are asking, so a newcomer need not join
}

// Place is one goroutine's place in a line.
type Place[W, T any] struct {
	Waiter W
	Shared bool   // it wants a read lock
	Turn   chan T // has room for a call, and what the one ahead passes on

	line    *Line[W, T]
	element *list.Element // while it is behind
	role    role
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
	if line.behind.Len() >= limit || !line.holding && line.behind.Len()+1 >= limit {
		return nil, false
	}
	p.line, p.Turn, p.element = line, make(chan T, 2), line.behind.PushBack(p)
	line.open = false
	if !p.Shared {
		line.unshared++
	}
	server.Signal(line.joined)
	return line, false
}

// Behind returns how many wait for the turn on key, and whether it has a line.
func (ls *Lines[W, T]) Behind(key string) (n int, exists bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if line := ls.lines[key]; line != nil {
		return line.behind.Len(), true
	}
	return 0, false
}

// Leave gives up the place. If it returns false it was too late: a call is about to
// come and must be answered, or the turn, which must be used or passed on.
func (p *Place[W, T]) Leave() bool {
	p.line.owner.mu.Lock()
	defer p.line.owner.mu.Unlock()
	if p.element == nil || p.role != uncalled {
		return false
	}
	p.line.remove(p)
	return true
}

func (l *Line[W, T]) remove(p *Place[W, T]) {
	l.behind.Remove(p.element)
	p.element = nil
	l.dismiss(p)
	if !p.Shared {
		l.unshared--
	}
}

// Next gives up the turn. It returns the place to which the caller must then send it,
// or nil if the line has ended.
func (l *Line[W, T]) Next() *Place[W, T] {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	if l.behind.Len() == 0 {
		delete(l.owner.lines, l.key)
		return nil
	}
	next := l.behind.Front().Value.(*Place[W, T])
	l.remove(next)
	return next
}

// Waiting returns how many wait for the turn, and how many of those are not Shared.
// A nil line has none.
func (l *Line[W, T]) Waiting() (all, unshared int) {
	if l == nil {
		return 0, 0
	}
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	return l.behind.Len(), l.unshared
}

// Joined returns a channel that tells the one with the turn of those who join after
// the first call, and of the last guest's answer.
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
		l.obstacle, l.outlook, l.open = obstacle, Outlook{}, false
	}
}

// Obstacle returns what was last reported, or nil.
func (l *Line[W, T]) Obstacle() error {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	return l.obstacle
}
