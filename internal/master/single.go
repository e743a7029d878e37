package master

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
)

// single is a master that is one server at a time: whichever a new connection
// reaches. That is the look-up, for an address that may move and for a Sentinel
// group alike.
type single struct {
	master  *Master
	connect func() connection
	lag     time.Duration // of a plain address
	group   *sentinels    // nil for a plain address
	// misled is the lane on a borrowed failover client, which follows any one Sentinel.
	misled *server.Lane
	// named has the last look-up's connection to each replaceable server, by run id. Once
	// the address has moved, no new one would reach it.
	named *peers

	current   atomic.Pointer[server.Lane]
	changing  sync.Mutex
	searching atomic.Bool // for a successor
}

// connection is a client that has not dialled yet, and then the peer that it last reached.
type connection struct {
	*redis.Client
	peer *atomic.Pointer[string]
}

// addressSource is a master that is a plain address.
func addressSource(options redis.Options, borrowed redis.UniversalClient) Source {
	return Source{Name: options.Addr, open: func(m *Master) topology {
		dial := m.baseDialer(options)
		connect := func() connection {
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
		return (&single{master: m, lag: lagOf(options.Addr, m.Lag), connect: connect}).open(borrowed)
	}}
}

func lagOf(addr string, stated time.Duration) time.Duration {
	host, _, _ := net.SplitHostPort(addr) // a socket's path has none
	_, notIP := netip.ParseAddr(host)
	switch {
	case stated > 0:
		return stated
	case notIP != nil && host != "" && !strings.EqualFold(host, "localhost"):
		return safety.HostNameLag
	}
	return safety.IPLag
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

// open starts on the borrowed client if there is one.
func (s *single) open(borrowed redis.UniversalClient) *single {
	m := s.master
	m.Movable, m.InGroup, s.named = true, s.group != nil, newPeers(m, nil)
	if borrowed == nil {
		s.startLane(s.connect(), server.LaneOptions{})
		return s
	}
	if plain, ok := borrowed.(*redis.Client); ok {
		borrowed = plain.WithTimeout(m.Timeout) // a clone that shares the caller's connections
	}
	s.current.Store(m.StartLane(borrowed, server.LaneOptions{Borrowed: true}))
	if s.group != nil {
		s.misled = s.current.Load()
	}
	return s
}

// startLane goes on with a lane whose first look-up is its own connection.
func (s *single) startLane(conn connection, options server.LaneOptions) {
	options.Opened = func(since time.Time, id *safety.Identity) safety.LookUp { return s.reached(conn, since, id) }
	s.current.Store(s.master.StartLane(conn.Client, options))
}

// reached returns the look-up that a new connection has made.
func (s *single) reached(conn connection, since time.Time, id *safety.Identity) safety.LookUp {
	found := safety.LookUp{Since: since, Server: id, Final: true, Promoted: s.group != nil && s.group.failedOver.Load()}
	if peer := conn.peer.Load(); peer != nil {
		found.Peer = *peer
	}
	return found
}

func (s *single) lane(int) (*server.Lane, error) { return s.current.Load(), nil }
func (s *single) lanes() []*server.Lane          { return []*server.Lane{s.current.Load()} }
func (s *single) sampleShards(int) []int         { return []int{0} }
func (s *single) park(*server.Op) bool           { return false }
func (s *single) Moved(int)                      {}
func (s *single) Lag() time.Duration             { return s.lag }

func (s *single) Reach(id *safety.Identity, _ string) *redis.Client { return s.named.kept(id.RunID) }

func (s *single) warning() error {
	if s.group == nil {
		return nil
	}
	return s.group.warning()
}

// Failed searches for a successor where the lane would not find it by itself: its
// connection to a demoted server stays open, a lane with no identity looks nothing
// up, and a borrowed client may have no connection to spare. A best-effort lane is left to
// go-redis, which closes a connection whose server refuses a write as a replica.
func (s *single) Failed() {
	l := s.current.Load()
	if s.master.BestEffort || l.Failure() == nil || l != s.misled && !stuck(l) {
		return
	}
	already := s.searching.Swap(true)
	if already {
		return
	}
	s.master.Running.Go(func() {
		_, _ = s.LookUp(l, l.LastMet()) // the lane reports its own failure
		server.Sleep(l.Context(), server.LongestBackoff)
		s.searching.Store(false)
	})
}

// stuck reports whether a lane's client may have no connection for it that reaches a
// master. A pool can keep one to a demoted server beside those to its successor.
func stuck(l *server.Lane) bool {
	failure := l.Failure()
	return errors.Is(failure, server.ErrReplica) || errors.Is(failure, server.ErrNoConnection) || l.HasDeadPool()
}

// LookUp succeeds if a new connection reaches the lane's server. If it reaches a
// master that the lane does not, a lane on that connection takes the old one's place.
func (s *single) LookUp(l *server.Lane, id *safety.Identity) (safety.LookUp, error) {
	since, conn := time.Now(), s.connect()
	reached, err := server.ReadIdentity(l.Context(), conn.Client, false)
	if err == nil && (reached.RunID != id.RunID || stuck(l)) {
		follows := s.followsByItself(l, id, reached)
		if !follows {
			s.replace(l, conn, server.LaneOptions{Follows: l, OpenedSince: since})
			return safety.LookUp{}, safety.ErrDeposed
		}
	}
	if err == nil && reached.Replaceable {
		s.named.keep(reached.RunID, conn.Client)
	} else {
		_ = conn.Close() // fails only the second time
	}
	if err != nil && reached != nil {
		err = safety.ErrDeposed // a server answers there, and is no master
	}
	return s.reached(conn, since, reached), err
}

// followsByItself reports whether the lane reaches the new server too, as after a
// restart. If it still reaches the old one, that is a rival as a deposed primary is.
func (s *single) followsByItself(l *server.Lane, old, next *safety.Identity) bool {
	if old.Replaceable || l.Failure() != nil {
		return false
	}
	reached, err := l.Reaches()
	if reached == nil {
		// A connection that the restart has closed fails once.
		return !errors.Is(err, os.ErrDeadlineExceeded)
	}
	if reached.RunID == old.RunID {
		s.master.Replicated.Store(true)
	}
	return reached.RunID == next.RunID
}

// replace leaves the old lane's connection for one that reaches the master.
func (s *single) replace(old *server.Lane, conn connection, options server.LaneOptions) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if old.Context().Err() != nil {
		_ = conn.Close() // fails only the second time
		return
	}
	s.startLane(conn, options)
	old.Stop()
}
