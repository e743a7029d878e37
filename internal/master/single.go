package master

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// single is a master that is one server at a time: whichever a new connection
// reaches. That is the look-up, for an address that may move and for a Sentinel
// group alike.
type single struct {
	master  *Master
	connect func() *redis.Client
	group   *sentinels // nil for a plain address
	// misled is the lane on a borrowed failover client, which follows any one Sentinel.
	misled *lane

	current   atomic.Pointer[lane]
	changing  sync.Mutex
	lastMet   atomic.Pointer[Identity]
	searching atomic.Bool // for a successor
}

// openSingle starts on the borrowed client if there is one.
func openSingle(m *Master, borrowed *redis.Client, group *sentinels, connect func() *redis.Client) topology {
	s := &single{master: m, connect: connect, group: group}
	s.lastMet.Store(&Identity{})
	if borrowed == nil {
		s.current.Store(m.startLane(connect(), true, trust{}))
		return s
	}
	// The clone shares the caller's connections, with our timeout.
	s.current.Store(m.startLane(borrowed.WithTimeout(m.cfg.Timeout), false, trust{}))
	if group != nil {
		s.misled = s.current.Load()
	}
	return s
}

func (s *single) lane(int) (*lane, error) { return s.current.Load(), nil }
func (s *single) lanes() []*lane          { return []*lane{s.current.Load()} }
func (s *single) beacons(int) []int       { return []int{0} }
func (s *single) park(*Op) bool           { return false }

func (s *single) describe(id *Identity) {
	id.replaceable = id.replaceable || s.group != nil
	s.lastMet.Store(id)
}

// troubled searches for a successor where the lane would not find it by itself: its
// connection to a demoted server stays open, and a lane with no identity looks nothing up.
func (s *single) troubled(int, string) {
	l := s.current.Load()
	failure := l.failure.Load()
	if failure == nil || l != s.misled && !errors.Is(*failure, ErrReplica) || s.searching.Swap(true) {
		return
	}
	s.master.running.Go(func() {
		_ = s.follow(l, s.lastMet.Load()) // the lane reports its own failure
		Sleep(l.ctx, lastBackoff)
		s.searching.Store(false)
	})
}

func (s *single) endorse(l *lane, id *Identity) (endorsement, error) {
	since := time.Now()
	err := s.follow(l, id)
	return endorsement{since: since, final: true, promoted: s.group != nil && s.group.failedOver.Load()}, err
}

// follow returns nil if a new connection reaches the lane's server. If it reaches
// another master, a lane on that connection takes the old one's place.
func (s *single) follow(l *lane, id *Identity) error {
	client := s.connect()
	pipe, server, replication := client.Pipeline(), newInfoCall(l.ctx, "server"), newInfoCall(l.ctx, "replication")
	_ = pipe.BatchProcess(l.ctx, server, replication) // only queues
	_, err := pipe.Exec(l.ctx)
	if isReply(err) {
		err = explainInfo(err)
	}
	if err == nil && infoField(server.Val(), "run_id") != id.RunID {
		if err = errDeposed; infoField(replication.Val(), "role") == "master" && s.replace(l, client, id) {
			return err
		}
	}
	_ = client.Close() // fails only the second time
	return err
}

// replace leaves the old lane's connection for one that reaches the new server.
func (s *single) replace(old *lane, client *redis.Client, deposed *Identity) bool {
	s.changing.Lock()
	defer s.changing.Unlock()
	if old.ctx.Err() != nil {
		return false
	}
	s.current.Store(s.master.startLane(client, true, trust{runID: deposed.RunID, lastHeard: time.Now()}))
	old.stop()
	return true
}
