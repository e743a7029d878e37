package sim

import (
	"fmt"
	"net"
	"slices"
	"time"
)

// Server is a machine with a clock, and the Redis process on it.
type Server struct {
	world   *World
	number  int
	clock   clock
	starts  int
	process *process // nil while it is stopped

	recording bool
	recorded  [][]string
}

// process is what a server loses when it stops.
type process struct {
	runID   string
	started time.Time
	replication
	data    *store
	scripts map[string]bool // by SHA-1
	conns   []*conn
}

// clock showed reading at the instant set, and has run at its rate since.
type clock struct {
	set, reading time.Time
	rate         float64
}

func (c clock) now() time.Time {
	return c.reading.Add(time.Duration(float64(time.Since(c.set)) * c.rate))
}

// Snapshot is a server's data at some instant.
type Snapshot struct {
	data   *store
	replID string
	taken  time.Time
}

// NewServer starts an empty server with a true clock. No address leads to it yet.
func (w *World) NewServer() *Server {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &Server{world: w, number: len(w.servers), clock: clock{set: w.began, reading: w.began, rate: 1}}
	w.servers = append(w.servers, s)
	s.start(newStore())
	return s
}

func (s *Server) start(data *store) {
	s.starts++
	s.process = &process{
		runID:       fmt.Sprintf("a%019d%020d", s.number, s.starts),
		started:     time.Now(),
		replication: replication{replID: fmt.Sprintf("b%019d%020d", s.number, s.starts)},
		data:        data,
		scripts:     map[string]bool{},
	}
}

func (s *Server) stop() {
	if s.process == nil {
		return
	}
	for _, conn := range slices.Clone(s.process.conns) {
		conn.closeAtServer()
	}
	s.process = nil
}

func (s *Server) closeConnectionsOf(link *Link) {
	if s.process == nil {
		return
	}
	for _, conn := range slices.Clone(s.process.conns) {
		if conn.link == link {
			conn.closeAtServer()
		}
	}
}

// change logs an event, and applies it under the world's mutex.
func (s *Server) change(event string, apply func()) {
	s.world.Logf("%v %s", s, event)
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	apply()
}

// Stop kills the process. New connections are refused until a restart.
func (s *Server) Stop() { s.change("stops", s.stop) }

// Restart kills the process, if it runs, and starts one with no data.
func (s *Server) Restart() {
	s.change("restarts empty", func() {
		s.stop()
		s.start(newStore())
	})
}

// RestartFrom is Restart with the data of a snapshot.
func (s *Server) RestartFrom(snapshot Snapshot) {
	s.change(fmt.Sprintf("restarts with data that is %v old", time.Since(snapshot.taken)), func() {
		s.stop()
		s.start(snapshot.data.clone())
	})
}

// Load is RestartFrom for a new server whose first connections are open already.
func (s *Server) Load(snapshot Snapshot) {
	s.change("loads a snapshot", func() { s.process.data = snapshot.data.clone() })
}

// Flush is FLUSHALL. The server must be running.
func (s *Server) Flush() { s.change("is flushed", func() { s.process.data = newStore() }) }

// Snapshot copies the data. The server must be running.
func (s *Server) Snapshot() Snapshot {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return s.snapshot()
}

func (s *Server) snapshot() Snapshot {
	return Snapshot{data: s.process.data.clone(), replID: s.process.replID, taken: time.Now()}
}

// Has reports whether the server runs and has a plain key, as it does for every
// name on which it has a vote.
func (s *Server) Has(key string) bool {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return s.process != nil && s.process.data.plain(key, s.clock.now()) != nil
}

// StepClock sets the server's clock forward, or back if step is negative.
func (s *Server) StepClock(step time.Duration) {
	s.change(fmt.Sprintf("steps its clock by %v", step), func() { s.clock.reading = s.clock.reading.Add(step) })
}

// SetClockRate sets how many seconds the server's clock counts in a true second.
func (s *Server) SetClockRate(rate float64) {
	s.change(fmt.Sprintf("runs its clock at %.4f", rate), func() {
		s.clock = clock{set: time.Now(), reading: s.clock.now(), rate: rate}
	})
}

// peer is what a connection to the server shows as its other end. It is from the
// range that is reserved for benchmarks.
func (s *Server) peer() *net.TCPAddr {
	return &net.TCPAddr{IP: net.IPv4(198, 18, byte((s.number+1)>>8), byte(s.number+1)), Port: port}
}

func (s *Server) String() string { return fmt.Sprintf("s%d", s.number) }
