// Package master speaks to one Redis master: it batches operations, runs the
// ledger's Lua, and checks with every batch that the server is the one whose
// memory the ledger is. It knows nothing of majorities.
package master

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/clock"
)

// MaxMasters is how many masters a client may have.
const MaxMasters = 15

// Config is shared by all masters of a client, and never changed after Start.
type Config struct {
	Layout   Layout
	MaxTTL   time.Duration
	Drift    clock.Drift
	Timeout  time.Duration // of one call to a server
	ClientID string
	Masters  int           // how many the client lists
	Lag      time.Duration // of every address, if the user has stated it

	// These are called on the masters' goroutines, and must not block.
	OnIdentity func() // a server's identity was read or forgotten
	OnStep     func(master int, step clock.Step)
	OnWake     func(Wake)
}

// topology says which server stands for a master.
type topology interface {
	// lane returns the lane to the server that has a shard, or why there is none.
	lane(shard int) (*lane, error)
	lanes() []*lane
	// beacons returns a shard of each server; with each turn, the next one.
	beacons(turn int) []int
	// park keeps an operation that has no lane until there may be one, if it can.
	park(*Op) bool
	// troubled says that a shard's server failed, or that the shard has moved.
	troubled(shard int, movedTo string)
	// describe adds what the topology knows to a new identity.
	describe(*Identity)
	// endorse looks up whether a lane's server is still the master.
	endorse(*lane, *Identity) (endorsement, error)
	// lag is how far apart clients may learn of another server, or 0 if all go by one majority.
	lag() time.Duration
	// warning returns what may stop look-ups later, or nil.
	warning() error
}

// Master is one voter.
type Master struct {
	name     string
	index    int
	bit      uint32
	cfg      *Config
	topology topology
	peers    *peers // nil unless the topology has any
	borrowed bool

	// replicated is set once it has shown a replica, or a server that outlived its place.
	replicated   atomic.Bool
	lastAdmitted atomic.Pointer[View] // of the last reply from an admitted ledger

	listening   sync.Once
	listener    sync.WaitGroup
	listenShard atomic.Int32

	ctx     context.Context // ends every goroutine in running
	stop    context.CancelFunc
	running sync.WaitGroup
	// wires ends the master's own connections, and so any call that hangs on one.
	wires    context.Context
	cutWires context.CancelFunc
}

// Start starts a master's goroutines. It does no I/O itself.
func Start(source Source, index int, cfg *Config) *Master {
	m := &Master{name: source.Name, index: index, bit: 1 << index, cfg: cfg, borrowed: source.borrowed != nil && !source.Cluster}
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.wires, m.cutWires = context.WithCancel(context.Background())
	m.topology = source.open(m)
	return m
}

// Name returns the master's address, without credentials.
func (m *Master) Name() string { return m.name }

// Submit queues an operation. Its sink gets at least one reply, perhaps before
// Submit returns.
func (m *Master) Submit(op *Op) {
	l, err := m.topology.lane(op.shard)
	switch {
	case err != nil:
		if !m.topology.park(op) {
			m.deliver(op, Reply{Err: err})
		}
	case op.verb != verbRelease || !op.needless(m.bit):
		l.submit(op)
	case l.silent():
		// Confirmations stand for masters that are ready for the next holder.
		m.deliver(op, Reply{Err: errSilent})
	default:
		m.deliver(op, neverHeld)
	}
}

func (m *Master) deliver(op *Op, reply Reply) { op.Sink.Deliver(m.index, reply) }

// Silent reports whether the server of a shard is failing or overdue.
func (m *Master) Silent(shard int) bool {
	l, err := m.topology.lane(shard)
	return err != nil && !errors.Is(err, errNoMap) || err == nil && l.silent()
}

// Failing reports whether the last call to the server of a shard failed.
func (m *Master) Failing(shard int) bool {
	l, err := m.topology.lane(shard)
	return err != nil && !errors.Is(err, errNoMap) || err == nil && l.failure.Load() != nil
}

// ConnectedSince reports whether the master has spent time since t on reaching the
// server of a shard, and has not failed at it.
func (m *Master) ConnectedSince(shard int, t time.Time) bool {
	l, err := m.topology.lane(shard)
	return errors.Is(err, errNoMap) || err == nil && l.connectedSince(t)
}

// Limits returns those of the last admitted ledger that answered, or the zero value.
func (m *Master) Limits() Limits {
	if view := m.lastAdmitted.Load(); view != nil {
		return view.Limits
	}
	return Limits{}
}

// OtherList returns an error if the master serves clients that list other masters.
func (m *Master) OtherList() error {
	if view := m.lastAdmitted.Load(); view != nil && view.OtherList > 0 {
		return otherList(m.cfg.Masters, view.OtherList)
	}
	return nil
}

// Warning returns what does not keep the master from voting yet, or nil.
func (m *Master) Warning() error { return m.topology.warning() }

// AnySilent reports whether any of the master's servers is failing or overdue.
func (m *Master) AnySilent() bool { return slices.ContainsFunc(m.topology.lanes(), (*lane).silent) }

// Offset returns the offset of the clock of a shard's server from Monotonic, if
// that server is answering.
func (m *Master) Offset(shard int) (offset time.Duration, known bool) {
	if l, err := m.topology.lane(shard); err == nil {
		offset = time.Duration(l.offset.Load())
	}
	return offset, offset != 0
}

// Latency returns how long the last call to the server of a shard took.
func (m *Master) Latency(shard int) time.Duration {
	if l, err := m.topology.lane(shard); err == nil {
		return time.Duration(l.latency.Load())
	}
	return 0
}

// RunIDs returns the run ids of the master's servers that are answering.
func (m *Master) RunIDs() (ids []string) {
	for _, l := range m.topology.lanes() {
		if id := l.identity.Load(); id != nil {
			ids = append(ids, id.RunID)
		}
	}
	return ids
}

// Beacons returns one shard on each of the master's servers. Successive turns go
// through all shards.
func (m *Master) Beacons(turn int) []int {
	if shards := m.cfg.Layout.Shards(); len(shards) == 1 {
		return shards
	}
	return m.topology.beacons(turn)
}

// Stop fails what is still queued, and ends the master's goroutines. A call on a
// borrowed client cannot be interrupted; if one hangs, it is left to its timeout.
func (m *Master) Stop() {
	m.stop()
	m.listening.Do(func() {})
	// A subscription should hang up by itself, or go-redis logs a bad connection.
	endsWithin(overdueAfter, m.listener.Wait)
	m.cutWires()
	patience := forever
	if m.borrowed {
		patience = 2 * overdueAfter
	}
	endsWithin(patience, func() {
		m.listener.Wait()
		if m.running.Wait(); m.peers != nil {
			m.peers.forget(0)
		}
	})
}

// endsWithin runs wait, and returns when it has or the time is up.
func endsWithin(patience time.Duration, wait func()) {
	done := make(chan struct{})
	go func() {
		wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}
