package master

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
)

// topology is one way to find a master's server. It adds what a Master needs to what its lanes need.
type topology interface {
	server.Topology
	// lane returns the lane to the server that has a shard, or why there is none.
	lane(shard int) (*server.Lane, error)
	lanes() []*server.Lane
	// addrOf returns the address of a lane's server, or "" if that is unknown or is the master's name.
	addrOf(*server.Lane) string
	// sampleShards returns a shard of each server; with each turn, the next one.
	sampleShards(turn int) []int
	// park keeps an operation that has no lane until there may be one, if it can.
	park(*server.Op) bool
	// keepsRecord reports whether the size and the lag of its group are stored in a ledger.
	keepsRecord() bool
	// warning returns what may stop look-ups later, or nil.
	warning() error
}

// Master is one of the N voters, a majority of which holds a lock.
type Master struct {
	server.Shared
	Name     string // its address, without credentials
	topology topology
	peers    []*peers // of the topology
	borrowed bool

	wakeUps, announcements subscription
	listener               sync.WaitGroup // of both

	stop context.CancelFunc
	// open ends the master's own connections, and so any call that hangs on one.
	open     context.Context
	closeAll context.CancelFunc

	handshakes handshakes
}

// Start readies a master. It does no I/O, and runs no goroutine, before it is used.
func Start(source Source, index int, cfg *server.Config) *Master {
	m := &Master{Name: source.Name, borrowed: source.borrowed != nil && !source.Cluster}
	m.Config, m.Index, m.Resubmit, m.LoginAdvice = cfg, index, m.Submit, source.loginAdvice
	m.Ctx, m.stop = context.WithCancel(context.Background())
	m.open, m.closeAll = context.WithCancel(context.Background())
	m.topology = source.open(m)
	m.Topology = m.topology
	m.startSubscriptions()
	return m
}

// Submit queues an operation. Its sink gets at least one reply, perhaps before
// Submit returns.
func (m *Master) Submit(op *server.Op) {
	l, err := m.topology.lane(op.Shard)
	if err == nil {
		l.Submit(op)
		return
	}
	parked := m.topology.park(op)
	if !parked {
		m.Deliver(op, server.Reply{Err: err})
	}
}

// Silent reports whether the server of a shard is failing or overdue.
func (m *Master) Silent(shard int) bool {
	l, err := m.topology.lane(shard)
	return err != nil && !errors.Is(err, errNoMap) || err == nil && l.Silent()
}

// Failing reports whether the last call to the server of a shard failed.
func (m *Master) Failing(shard int) bool {
	l, err := m.topology.lane(shard)
	return err != nil && !errors.Is(err, errNoMap) || err == nil && l.Failure() != nil
}

// ServerAddr returns the address of a shard's server in a Sentinel group or a Cluster, or else "".
// It is only for messages.
func (m *Master) ServerAddr(shard int) string {
	l, err := m.topology.lane(shard)
	if err != nil {
		return ""
	}
	return m.topology.addrOf(l)
}

// ConnectedSince reports whether the master has spent time since t on reaching the
// server of a shard, and has not failed at it.
func (m *Master) ConnectedSince(shard int, t time.Time) bool {
	l, err := m.topology.lane(shard)
	return errors.Is(err, errNoMap) || err == nil && l.ConnectedSince(t)
}

// Warning returns what does not keep the master from voting yet, or nil.
func (m *Master) Warning() error {
	if m.topology.CallsRoll() && m.Servers() == 2 {
		return safety.ErrPair
	}
	return m.topology.warning()
}

// KeepsRecord reports whether the master is a plain address, or a Cluster of one shard.
func (m *Master) KeepsRecord() bool { return m.topology.keepsRecord() }

// AnySilent reports whether any of the master's servers is failing or overdue.
func (m *Master) AnySilent() bool {
	return slices.ContainsFunc(m.topology.lanes(), (*server.Lane).Silent)
}

// HeardWithin reports whether each of the master's servers has replied less than d ago.
func (m *Master) HeardWithin(d time.Duration) bool {
	return !slices.ContainsFunc(m.topology.lanes(), func(l *server.Lane) bool { return !l.HeardWithin(d) })
}

// Offset returns the offset of the clock of a shard's server from server.Monotonic, if
// that server is answering.
func (m *Master) Offset(shard int, now time.Time) (offset time.Duration, known bool) {
	if l, err := m.topology.lane(shard); err == nil {
		offset = l.Offset(now)
	}
	return offset, offset != 0
}

// Latency returns how long the last call to the server of a shard took.
func (m *Master) Latency(shard int) time.Duration {
	if l, err := m.topology.lane(shard); err == nil {
		return l.Latency()
	}
	return 0
}

// CountHandOff calls server.Lane.CountHandOff on the lane of a shard. With no lane it returns nil.
func (m *Master) CountHandOff(shard int, h *ledger.HandOff, start, now time.Time) *server.View {
	if l, err := m.topology.lane(shard); err == nil {
		return l.CountHandOff(h, start, now)
	}
	return nil
}

// RunIDs returns the run ids of the master's servers that are answering.
func (m *Master) RunIDs() (ids []string) {
	for _, l := range m.topology.lanes() {
		if id := l.Identity(); id != nil {
			ids = append(ids, id.RunID)
		}
	}
	return ids
}

// SampleShards returns one shard on each of the master's servers. Successive turns go
// through all shards.
func (m *Master) SampleShards(turn int) []int {
	if shards := m.Layout.Shards(); len(shards) == 1 {
		return shards
	}
	return m.topology.sampleShards(turn)
}

// Stop fails what is still queued, and ends the master's goroutines. A call on a
// borrowed client cannot be interrupted; if one hangs, it is left to its timeout.
func (m *Master) Stop() {
	m.stop()
	// A subscription should hang up by itself, or go-redis logs a bad connection.
	endsWithin(server.OverdueAfter, m.listener.Wait)
	m.closeAll()
	patience := server.Forever
	if m.borrowed {
		patience = 2 * server.OverdueAfter
	}
	endsWithin(patience, func() {
		m.listener.Wait()
		m.Running.Wait()
		for _, p := range m.peers {
			p.forget(0)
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
