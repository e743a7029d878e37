package master

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
)

// single is a master that is one server at a time. Its look-up is a new connection: to the server
// that a majority of Sentinels names, or to a plain address, where the roll is then called.
type single struct {
	master  *Master
	connect func() connection // nil if only a borrowed client knows the way, which is for best effort
	group   *sentinels        // nil for a plain address
	// misled is the lane on a borrowed failover client. That client believes any one Sentinel, and so may keep
	// going back to a deposed primary.
	misled *server.Lane
	// named is how a proof reaches a server that has been replaced. At a plain address a new connection would
	// reach the heir instead, so it keeps that of each server's last look-up, by run id. Under Sentinel it
	// dials the server's own address.
	named *peers

	current   atomic.Pointer[server.Lane]
	own       atomic.Pointer[connection] // that of the current lane; nil while it is on a borrowed client
	changing  sync.Mutex
	searching atomic.Bool // for a successor
	// route is the dial of the last look-up that named a server. It is nil once another has answered.
	route atomic.Pointer[dialled]
}

// open starts on the borrowed client if there is one.
func (s *single) open(borrowed redis.UniversalClient) *single {
	m := s.master
	m.Movable, m.InGroup = true, s.group != nil
	if borrowed == nil {
		conn := s.connect()
		opened := func(found safety.LookUp) safety.LookUp {
			s.route.Store(conn.last.Load())
			return s.complete(conn, found)
		}
		s.own.Store(&conn)
		s.current.Store(m.StartLane(conn.Client, server.LaneOptions{Opened: opened}))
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

// complete adds what the Sentinels said when a connection was dialled to the look-up that it makes.
func (s *single) complete(conn connection, found safety.LookUp) safety.LookUp {
	if addr := conn.last.Load().addr; s.group != nil && addr != "" {
		found.Arbitrated, found.Addr, found.Promoted = true, addr, s.group.failedOver.Load()
	}
	return found
}

func (s *single) lane(int) (*server.Lane, error) { return s.current.Load(), nil }
func (s *single) lanes() []*server.Lane          { return []*server.Lane{s.current.Load()} }
func (s *single) sampleShards(int) []int         { return []int{0} }
func (s *single) park(*server.Op) bool           { return false }
func (s *single) Moved(int)                      {}
func (s *single) keepsRecord() bool              { return s.group == nil }
func (s *single) CallsRoll() bool                { return s.keepsRecord() && s.master.Lag == 0 }

func (s *single) addrOf(l *server.Lane) string {
	if s.group == nil {
		return ""
	}
	own, named := s.own.Load(), l.LastLookUp()
	switch {
	case own != nil:
		return *cmp.Or(own.aim.Load(), new(""))
	case named != nil: // a borrowed client does not tell where it has dialled
		return named.Addr
	}
	return ""
}

func (s *single) Reach(named *safety.LookUp) *redis.Client {
	if s.group == nil {
		return s.named.kept(named.Server.RunID)
	}
	s.named.forget(forgetPeerAfter)
	return s.named.client(named.Addr)
}

func (s *single) warning() error {
	if s.group == nil {
		return nil
	}
	return s.group.warning()
}

// Failed searches for a successor where the lane would not find it by itself. A lane that cannot read a
// primary's identity makes no look-up. So it would stay for ever on an open connection to a demoted server, or
// on a borrowed client that has no connection to spare.
//
// A best-effort lane leaves a demoted server by itself, as go-redis closes a connection whose server refuses a
// write as a replica.
func (s *single) Failed() {
	l := s.current.Load()
	switch {
	case s.master.BestEffort:
		if s.connect != nil && errors.Is(l.Failure(), server.ErrNoConnection) {
			s.search(l, func() { s.leaveBorrowed(l) })
		}
	case l.Failure() != nil && (l == s.misled || stuck(l)):
		s.search(l, func() {
			_, _ = s.LookUp(l, l.LastMet(), server.Need{}) // the lane reports its own failure
		})
	}
}

// search runs find in the background, unless a search is under way or has just ended.
func (s *single) search(l *server.Lane, find func()) {
	already := s.searching.Swap(true)
	if already {
		return
	}
	s.master.Running.Go(func() {
		find()
		server.Sleep(l.Context(), server.LongestBackoff)
		s.searching.Store(false)
	})
}

// leaveBorrowed moves a best-effort lane to a connection of the master's own, if one works.
func (s *single) leaveBorrowed(l *server.Lane) {
	conn := s.connect()
	err := conn.Ping(l.Context()).Err()
	if err != nil {
		conn.hangUp()
		return
	}
	s.replace(l, conn, nil)
}

// stuck reports whether a lane's client may have no connection for it that reaches a primary. A pool can keep
// one to a demoted server beside those to its successor.
func stuck(l *server.Lane) bool {
	failure := l.Failure()
	return errors.Is(failure, server.ErrReplica) || errors.Is(failure, server.ErrNoConnection) || l.HasDeadPool()
}

// LookUp succeeds if a new connection reaches the lane's server. If it reaches a primary that the lane does
// not, or shows a failover, a new lane on that connection takes the old one's place.
func (s *single) LookUp(l *server.Lane, id *safety.Identity, need server.Need) (safety.LookUp, error) {
	since, conn := time.Now(), s.connect()
	found, err := s.ask(server.LinkTo(l.Context(), conn.Client), conn)
	if need.Identified != nil {
		<-need.Identified
		id = l.Identity()
	}
	if id == nil {
		conn.hangUp()
		return safety.LookUp{}, cmp.Or(err, server.ErrSilent) // the lane reports its own failure
	}
	if err != nil {
		conn.hangUp()
		if errors.Is(err, server.ErrReplica) {
			err = safety.ErrDeposed
		}
		return s.confirmOtherwise(l, id, since, conn, found.Server, err)
	}
	s.route.Store(conn.last.Load())
	switch elsewhere := found.Server.RunID != id.RunID || stuck(l); {
	case failedOver(l.LastLookUp(), found), elsewhere && !s.followsByItself(l, id, found):
		s.replace(l, conn, &found)
		return safety.LookUp{}, safety.ErrDeposed
	case found.Replaceable() && s.group == nil:
		s.named.keep(found.Server.RunID, conn.Client)
	default:
		conn.hangUp()
	}
	return found, nil
}

// ask returns the look-up that a link makes, given the connection that has found the master's address.
// Beside an error it has only its Server, if one has said who it is.
func (s *single) ask(link server.Link, conn connection) (safety.LookUp, error) {
	if s.group == nil {
		return s.master.CallRoll(link)
	}
	since := time.Now()
	id, err := link.Identity(false)
	return s.complete(conn, safety.LookUp{Since: since, Server: id, Final: true}), err
}

// failedOver reports whether another server of the group has taken the place of the one that the last look-up,
// if any, named. The lane must then leave its pool even if it has met the heir, because other connections there
// may still lead to the old primary. Each return from that one would restart a holder's wait for its reclaim.
func failedOver(last *safety.LookUp, next safety.LookUp) bool {
	return last != nil && last.Server.RunID != next.Server.RunID && mayBeHeir(next)
}

func mayBeHeir(named safety.LookUp) bool { return named.Arbitrated || named.Member || named.Lag > 0 }

// followsByItself reports whether the lane reaches the new server too, as after a restart, so that it need not
// be replaced. If it still reaches the old one as a primary, the address has moved from one deployment to
// another. That is recorded in Displacing, which lengthens the new server's quarantine.
func (s *single) followsByItself(l *server.Lane, old *safety.Identity, next safety.LookUp) bool {
	if mayBeHeir(next) || l.Failure() != nil {
		return false
	}
	var reached *safety.Identity
	err := l.LendLink(func(open server.Link) (err error) {
		reached, err = open.Identity(false)
		return err
	})
	if reached == nil {
		// A connection that the restart has closed fails once.
		return !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, server.ErrSilent)
	}
	if err == nil && reached.RunID == old.RunID {
		s.master.Displacing.Store(next.Server)
	}
	return reached.RunID == next.Server.RunID
}

// replace starts a lane on conn in place of the old one. found is the look-up that has named conn's server, or
// nil for best effort.
func (s *single) replace(old *server.Lane, conn connection, found *safety.LookUp) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if old.Context().Err() != nil {
		conn.hangUp()
		return
	}
	s.own.Store(&conn)
	s.current.Store(s.master.StartLane(conn.Client, server.LaneOptions{Follows: old, Named: found}))
	old.Stop()
	s.master.OnNewServer(0)
}
