package sim

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/ledger"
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
	layout := ledger.Layout{}
	fields := s.process.data.hashes[layout.Ledger(0)]
	return strings.HasPrefix(fields[ledger.Namespace+"marker"], s.process.runID) && fields[ledger.Namespace+"quarantine"] == ""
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
