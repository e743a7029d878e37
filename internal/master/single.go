package master

import (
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

	current  atomic.Pointer[lane]
	changing sync.Mutex
}

// openSingle starts on the borrowed client if there is one.
func openSingle(m *Master, borrowed *redis.Client, group *sentinels, connect func() *redis.Client) topology {
	s := &single{master: m, connect: connect, group: group}
	if borrowed != nil {
		// The clone shares the caller's connections, with our timeout.
		s.current.Store(m.startLane(borrowed.WithTimeout(m.cfg.Timeout), false, trust{}))
	} else {
		s.current.Store(m.startLane(connect(), true, trust{}))
	}
	return s
}

func (s *single) lane(int) (*lane, error) { return s.current.Load(), nil }
func (s *single) lanes() []*lane          { return []*lane{s.current.Load()} }
func (s *single) beacons(int) []int       { return []int{0} }
func (s *single) park(*Op) bool           { return false }
func (s *single) troubled(int, string)    {}

func (s *single) describe(id *Identity) {
	if s.group != nil {
		// A promoted server that has restarted since shows no sign of it.
		id.replaceable, id.promoted = true, id.promoted || s.group.failedOver.Load()
	}
}

func (s *single) endorse(l *lane, id *Identity) (endorsement, error) {
	since, client := time.Now(), s.connect()
	info := newInfoCall(l.ctx, "server")
	err := client.Process(l.ctx, info)
	if isReply(err) {
		err = explainInfo(err)
	}
	if err == nil && infoField(info.Val(), "run_id") != id.RunID {
		if s.replace(l, client, id) {
			return endorsement{}, errDeposed
		}
		err = errDeposed
	}
	_ = client.Close() // fails only the second time
	return endorsement{since: since, final: true}, err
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
