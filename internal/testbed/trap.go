package testbed

import (
	"bytes"
	"slices"
)

// A Trap is a one-shot fault. It springs on the next request that contains
// its text, and affects that connection alone.
type Trap struct {
	proxy  *Proxy
	text   []byte
	effect effect
	sprung chan struct{}
}

type effect int

const (
	dropReply effect = iota
	holdRequest
	holdReply
)

// DropReplyTo lets the next request containing text arrive, and closes its
// connection in place of the reply.
func (p *Proxy) DropReplyTo(text string) *Trap { return p.arm(text, dropReply) }

// HoldRequest keeps back the next request containing text, and all behind it on
// its connection. Other connections overtake it, which makes it a straggler.
func (p *Proxy) HoldRequest(text string) *Trap { return p.arm(text, holdRequest) }

// HoldReplyTo lets the next request containing text arrive, and keeps back the
// replies on its connection.
func (p *Proxy) HoldReplyTo(text string) *Trap { return p.arm(text, holdReply) }

// Sprung is closed once the request has reached the proxy. The server may not
// have run it yet.
func (t *Trap) Sprung() <-chan struct{} { return t.sprung }

// Release delivers what this trap holds.
func (t *Trap) Release() {
	t.proxy.update(func() {
		for l := range t.proxy.links {
			if l.trapped == t {
				l.trapped = nil
			}
		}
	})
}

func (p *Proxy) arm(text string, e effect) *Trap {
	t := &Trap{proxy: p, text: []byte(text), effect: e, sprung: make(chan struct{})}
	p.update(func() { p.faults.traps = append(p.faults.traps, t) })
	return t
}

// springTrap is called with proxy.mu held, before a request's bytes are forwarded.
func (l *link) springTrap(data []byte) {
	previous := l.lastRequest
	l.lastRequest = data
	if l.trapped != nil || len(data) == 0 {
		return
	}
	for i, t := range l.proxy.faults.traps {
		// The text may straddle two reads.
		overlap := min(len(previous), max(len(t.text)-1, 0))
		if bytes.Contains(slices.Concat(previous[len(previous)-overlap:], data), t.text) {
			l.trapped = t
			l.proxy.faults.traps = slices.Delete(l.proxy.faults.traps, i, i+1)
			close(t.sprung)
			return
		}
	}
}

func (l *link) caught(e effect) bool { return l.trapped != nil && l.trapped.effect == e }
