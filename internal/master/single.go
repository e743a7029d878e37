package master

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// single is a master that is one server at a time: whichever a new connection
// reaches. That is the look-up, for an address that may move and for a Sentinel
// group alike.
type single struct {
	master     *Master
	connect    func() connection
	addressLag time.Duration // of a plain address
	group      *sentinels    // nil for a plain address
	// misled is the lane on a borrowed failover client, which follows any one Sentinel.
	misled *lane

	current   atomic.Pointer[lane]
	changing  sync.Mutex
	lastMet   atomic.Pointer[Identity]
	searching atomic.Bool // for a successor
}

// connection is a client that has not dialled yet, and then the peer that it last reached.
type connection struct {
	*redis.Client
	peer *atomic.Pointer[string]
}

// openAddress opens a master that is a plain address.
func openAddress(m *Master, borrowed *redis.Client, options redis.Options) topology {
	dial := m.baseDialer(options)
	s := &single{master: m, addressLag: m.cfg.lagOf(options.Addr)}
	s.connect = func() connection {
		peer, noting := new(atomic.Pointer[string]), options
		noting.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dial(ctx, network, addr)
			if err == nil {
				peer.Store(new(directPeer(conn, addr)))
			}
			return conn, err
		}
		return connection{m.connect(noting, options.Addr, redis.NewClient), peer}
	}
	return s.open(borrowed)
}

// directPeer returns where a connection to addr leads, or "" if it seems to go through
// a tunnel, whose address says nothing of the server's.
func directPeer(conn net.Conn, addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	if peer, ok := conn.RemoteAddr().(*net.TCPAddr); ok && strconv.Itoa(peer.Port) == port {
		return peer.String()
	}
	return ""
}

// openSingle opens a master that is a Sentinel group.
func openSingle(m *Master, borrowed *redis.Client, group *sentinels, connect func() *redis.Client) topology {
	s := &single{master: m, group: group}
	s.connect = func() connection { return connection{connect(), new(atomic.Pointer[string])} }
	return s.open(borrowed)
}

// open starts on the borrowed client if there is one.
func (s *single) open(borrowed *redis.Client) *single {
	s.lastMet.Store(&Identity{})
	if borrowed == nil {
		s.current.Store(s.startLane(s.connect(), time.Time{}, trust{}))
		return s
	}
	// The clone shares the caller's connections, with our timeout.
	s.current.Store(s.master.startLane(borrowed.WithTimeout(s.master.cfg.Timeout), false, trust{}))
	if s.group != nil {
		s.misled = s.current.Load()
	}
	return s
}

// startLane starts a lane whose first look-up is its own connection.
func (s *single) startLane(conn connection, dialled time.Time, inherited trust) *lane {
	l := s.master.startLane(conn.Client, true, inherited)
	l.witness.opening = &opening{dialled, func(since time.Time) endorsement { return s.reached(conn, since) }}
	return l
}

// reached returns the endorsement of the server that a new connection has reached.
func (s *single) reached(conn connection, since time.Time) endorsement {
	found := endorsement{since: since, final: true, promoted: s.group != nil && s.group.failedOver.Load()}
	if peer := conn.peer.Load(); peer != nil {
		found.peer = *peer
	}
	return found
}

func (s *single) lane(int) (*lane, error) { return s.current.Load(), nil }
func (s *single) lanes() []*lane          { return []*lane{s.current.Load()} }
func (s *single) beacons(int) []int       { return []int{0} }
func (s *single) park(*Op) bool           { return false }
func (s *single) lag() time.Duration      { return s.addressLag }

func (s *single) warning() error {
	if s.group == nil {
		return nil
	}
	return s.group.warning()
}

func (s *single) describe(id *Identity) {
	id.replaceable, id.movable = id.replaceable || s.group != nil, true
	s.lastMet.Store(id)
}

// troubled searches for a successor where the lane would not find it by itself: its
// connection to a demoted server stays open, a lane with no identity looks nothing
// up, and a borrowed client may have no connection to spare.
func (s *single) troubled(int, string) {
	l := s.current.Load()
	failure := l.failure.Load()
	stuck := failure != nil && (l == s.misled || errors.Is(*failure, ErrReplica) || errors.Is(*failure, errNoConnection))
	if !stuck || s.searching.Swap(true) {
		return
	}
	s.master.running.Go(func() {
		_, _ = s.endorse(l, s.lastMet.Load()) // the lane reports its own failure
		Sleep(l.ctx, lastBackoff)
		s.searching.Store(false)
	})
}

// endorse succeeds if a new connection reaches the lane's server. If it reaches a
// master that the lane does not, a lane on that connection takes the old one's place.
func (s *single) endorse(l *lane, id *Identity) (endorsement, error) {
	since, conn := time.Now(), s.connect()
	info, err := readInfo(l.ctx, conn.Client)
	found := s.reached(conn, since)
	switch runID := infoField(info, "run_id"); {
	case err != nil:
	case runID == id.RunID && !l.starved():
	case infoField(info, "role") != "master":
		err = errDeposed
	case s.followsByItself(l, id, runID):
		found.runID, found.former = runID, formerHistory(info)
	case s.replace(l, conn, since, id):
		return found, errDeposed
	default:
		err = errDeposed
	}
	_ = conn.Close() // fails only the second time
	return found, err
}

// readInfo returns the sections of INFO that say which server answers.
func readInfo(ctx context.Context, client *redis.Client) (string, error) {
	pipe, server, replication := client.Pipeline(), newInfoCall(ctx, "server"), newInfoCall(ctx, "replication")
	_ = pipe.BatchProcess(ctx, server, replication) // only queues
	_, err := pipe.Exec(ctx)
	if isReply(err) {
		err = explainInfo(err)
	}
	return "\n" + server.Val() + "\n" + replication.Val(), err
}

// starved reports whether the lane's borrowed client has no connection for it.
func (l *lane) starved() bool {
	failure := l.failure.Load()
	return failure != nil && errors.Is(*failure, errNoConnection)
}

// followsByItself reports whether the lane reaches the new server too, as after a
// restart. If it still reaches the old one, that is a rival as a deposed primary is.
func (s *single) followsByItself(l *lane, old *Identity, runID string) bool {
	if old.replaceable || l.failure.Load() != nil {
		return false
	}
	pipe, server := l.client.Pipeline(), newInfoCall(l.ctx, "server")
	_ = pipe.Process(l.ctx, server) // only queues
	_ = l.exec(pipe)                // no answer shows neither server
	reached := infoField(server.Val(), "run_id")
	if reached == old.RunID {
		s.master.replicated.Store(true)
	}
	// A connection that the restart has closed fails once.
	return reached == runID || reached == "" && !errors.Is(server.Err(), os.ErrDeadlineExceeded)
}

// replace leaves the old lane's connection for one that reaches the master.
func (s *single) replace(old *lane, conn connection, dialled time.Time, last *Identity) bool {
	s.changing.Lock()
	defer s.changing.Unlock()
	if old.ctx.Err() != nil {
		return false
	}
	s.current.Store(s.startLane(conn, dialled, trust{runID: last.RunID, lastHeard: time.Now()}))
	old.stop()
	return true
}
