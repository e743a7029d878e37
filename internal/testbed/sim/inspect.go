package sim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// The methods in this file do what a test does on a real server with a connection of
// its own. The server must be running.

// Set writes a plain key, as another library that takes a lock does.
func (s *Server) Set(key string, ttl time.Duration) {
	s.apply("SET", key, "another library's", "PX", strconv.FormatInt(ttl.Milliseconds(), 10))
}

// SetLasting writes a plain key with no expiry, as an application does.
func (s *Server) SetLasting(key string) { s.apply("SET", key, "an application's") }

// SetField writes a field of a hash.
func (s *Server) SetField(key, field, value string) { s.apply("HSET", key, field, value) }

// Delete removes a key, and publishes nothing.
func (s *Server) Delete(key string) { s.apply("DEL", key) }

func (s *Server) apply(cmd ...string) {
	s.change("runs "+cmd[0]+" "+cmd[1], func() { s.process.write(cmd) })
}

// TimeLeft is PTTL: it is negative for a key that is absent or never expires.
func (s *Server) TimeLeft(key string) time.Duration {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return time.Duration(s.process.data.timeLeft(key, s.clock.now())) * time.Millisecond
}

// Fields returns a copy of a hash.
func (s *Server) Fields(key string) map[string]string {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return maps.Clone(s.process.data.hashes[key])
}

// Admitted reports whether the server's ledger is its own, and neither quarantined nor retired.
func (s *Server) Admitted() bool {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return s.process.admitted()
}

var ledgerKey = ledger.Layout{}.Ledger(0)

func (p *process) ledgerField(name string) string {
	return p.data.hashes[ledgerKey][ledger.Namespace+name]
}

func (p *process) ownsLedger() bool {
	id := safety.Identity{RunID: p.runID, Former: p.formerReplID}
	return id.Wrote(p.ledgerField("marker"))
}

func (p *process) admitted() bool { return p.ownsLedger() && p.ledgerField("quarantine") == "" }

// mayBeAdmitted reports whether the ledger is admitted, or the next client could see to that.
func (p *process) mayBeAdmitted() bool {
	start, length, _ := strings.Cut(p.ledgerField("quarantine"), "/")
	return p.ownsLedger() && numberOrZero(start)+numberOrZero(length) <= p.server.clock.now().UnixMicro()
}

// Offer is what a server would give to a rival for a key.
type Offer struct {
	Votes bool          // it is a running master with an admitted ledger; otherwise the rest is zero
	Wait  time.Duration // until the key is free, by the server's clock
	Mark  int64         // a token must be above this
}

// Offers returns one for each master, from the server to which its address was last moved. It reads them all
// at one instant, so that no fault comes in between.
func (w *World) Offers(key string) []Offer {
	w.mu.Lock()
	defer w.mu.Unlock()
	offers := make([]Offer, len(w.masters))
	for i, master := range w.masters {
		if p := master.server().process; p != nil && !p.isReplica() && p.admitted() {
			mark := p.data.hashes[ledgerKey][ledger.Layout{}.MarkField(key)]
			offers[i] = Offer{Votes: true, Wait: p.waitFor(key), Mark: max(numberOrZero(mark), numberOrZero(p.ledgerField("floor")))}
		}
	}
	return offers
}

// waitFor returns how long a key stands. Unlike a command it deletes no expired key, which would stand again
// if the clock were set back.
func (p *process) waitFor(key string) time.Duration {
	found, exists := p.data.plains[key]
	switch {
	case !exists:
		return 0
	case found.expires == 0:
		return Never
	}
	return max(time.UnixMilli(found.expires+1).Sub(p.server.clock.now()), 0)
}

func numberOrZero(field string) int64 { return int64(number(cmp.Or(field, "0"))) }

// State is what an operator could see of a server.
type State struct {
	Running, Master, Replica bool
	// Quarantined is set for a master whose ledger has a quarantine, whether or not it has run out.
	Quarantined bool
	// Admitted is set for a master whose ledger votes.
	Admitted bool
}

// State may be asked of a stopped server too.
func (s *Server) State() State {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	switch p := s.process; {
	case p == nil:
		return State{}
	case p.isReplica():
		return State{Running: true, Replica: true}
	default:
		return State{Running: true, Master: true, Quarantined: p.ledgerField("quarantine") != "", Admitted: p.admitted()}
	}
}

// MightWin reports whether half of the client's masters lead it to a server that would give it a
// vote on the key. Whether the client would count those votes is for its own rules to say.
func (c *Client) MightWin(key string) bool {
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	open := 0
	for _, link := range c.links {
		wouldVote := func(s *Server) bool {
			p := s.process
			return p != nil && link.leadsTo(s) && !p.isReplica() && p.waitFor(key) == 0 && p.mayBeAdmitted()
		}
		if !link.cut && slices.ContainsFunc(c.world.servers, wouldVote) {
			open++
		}
	}
	return 2*open >= len(c.links)
}

// leadsTo reports whether a new connection would reach a running server, or an open one does.
func (l *Link) leadsTo(s *Server) bool {
	seen, _ := l.master.moveFor(l.client)
	return seen.to == s || slices.ContainsFunc(s.process.conns, func(c *conn) bool { return c.link == l })
}

// Channels returns the channel of each subscription.
func (s *Server) Channels() (channels []string) {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	for _, conn := range s.process.conns {
		channels = append(channels, conn.channels...)
	}
	return channels
}

// Record makes the server keep each command that it runs from now on, also those
// that a script calls. It forgets any that it has kept.
func (s *Server) Record() {
	s.change("records", func() { s.recording, s.recorded = true, nil })
}

// Recorded returns the commands since Record, each with its name first and in upper case.
func (s *Server) Recorded() [][]string {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return slices.Clone(s.recorded)
}

func (s *Server) record(cmd command) {
	if s.recording {
		s.recorded = append(s.recorded, append([]string{cmd.name()}, cmd[1:]...))
	}
}
