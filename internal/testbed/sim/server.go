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

	replicationLag time.Duration
	isolated       bool
	cutFrom        []*Server

	recording bool
	recorded  [][]string
}

// process is what a server loses when it stops.
type process struct {
	server  *Server
	runID   string
	started time.Time
	// connections counts all that it has taken.
	connections int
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
	of    *Server
	data  *store
	taken time.Time
	history
	// replicated is set if the server had a backlog. Only then does Redis save its history.
	replicated bool
}

// AsAppendOnlyFile returns the same data without its history, as a restart from an AOF has it.
func (s Snapshot) AsAppendOnlyFile() Snapshot {
	s.replicated = false
	return s
}

// NewServer starts an empty server with a true clock, and the replicas that the world's
// Config gives every master. No address leads to it yet.
func (w *World) NewServer() *Server { return w.newGroup(0) }

// NewOldServer is NewServer for one that has been running for the Config's Uptime.
func (w *World) NewOldServer() *Server { return w.newGroup(w.config.Uptime) }

// NewLoneServer is NewServer with no replicas.
func (w *World) NewLoneServer() *Server { return w.newServer(0) }

func (w *World) newGroup(uptime time.Duration) *Server {
	s := w.newServer(uptime)
	for range w.config.GroupSize - 1 {
		s.addOldReplica()
	}
	return s
}

func (w *World) newServer(uptime time.Duration) *Server {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &Server{world: w, number: len(w.servers), clock: clock{set: w.began, reading: w.began, rate: 1}}
	w.servers = append(w.servers, s)
	s.start(newStore())
	s.process.started = time.Now().Add(-uptime)
	return s
}

func (s *Server) start(data *store) {
	s.starts++
	s.process = &process{
		server:      s,
		runID:       fmt.Sprintf("a%019d%020d", s.number, s.starts),
		started:     time.Now(),
		replication: replication{history: history{replID: s.world.newReplID()}},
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
	s.process.upstream, s.process.feeds = nil, nil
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

// change logs an event, and applies it under the world's mutex. Replicas then attach or
// catch up, where they can.
func (s *Server) change(event string, apply func()) {
	s.world.Logf("%v %s", s, event)
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	apply()
	s.world.settle()
}

// Stop kills the process. New connections are refused until a restart.
func (s *Server) Stop() { s.change("stops", s.stop) }

// Restart kills the process, if it runs, and starts a master with no data. Its replicas
// attach again, and so lose theirs.
func (s *Server) Restart() {
	s.change("restarts empty", func() {
		s.stop()
		s.start(newStore())
	})
}

// RestartFrom is Restart with the data of a snapshot. As in Redis 7, a server that had
// replicas, or was one, then shows the snapshot's history as if it had been promoted.
func (s *Server) RestartFrom(snapshot Snapshot) {
	s.change(fmt.Sprintf("restarts with data that is %v old", time.Since(snapshot.taken)), func() {
		s.stop()
		s.start(snapshot.data.clone())
		if p := s.process; snapshot.replicated {
			p.history, p.hasBacklog = snapshot.history, true
			p.shiftHistory(s.world.newReplID())
		}
	})
}

// HasRestarted reports whether the server has had more than one process.
func (s *Server) HasRestarted() bool {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return s.starts > 1
}

// Load is RestartFrom for a new server whose first connections are open already.
func (s *Server) Load(snapshot Snapshot) {
	s.change("loads a snapshot", func() { s.process.data = snapshot.data.clone() })
}

// Flush is FLUSHALL. The server must be running.
func (s *Server) Flush() { s.change("is flushed", func() { s.process.write(command{"FLUSHALL"}) }) }

// write runs a command that changes data, and keeps it for the replicas.
func (p *process) write(cmd command) (result reply, known bool) {
	now := p.server.clock.now()
	p.appendWrite(write{cmd, now})
	return p.data.execute(cmd, now)
}

// Snapshot copies the data. The server must be running.
func (s *Server) Snapshot() Snapshot {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return s.snapshot()
}

func (s *Server) snapshot() Snapshot {
	p := s.process
	return Snapshot{of: s, data: p.data.clone(), taken: time.Now(), history: p.history, replicated: p.hasBacklog}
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
