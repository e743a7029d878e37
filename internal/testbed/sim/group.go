package sim

import (
	"fmt"
	"slices"
	"time"
)

// replicaAge is how long the replicas that a server begins with have been running.
const replicaAge = time.Hour

// AddReplica starts an empty server that follows this one.
func (s *Server) AddReplica() *Server {
	replica := s.world.NewLoneServer()
	replica.Follow(s)
	return replica
}

// addOldReplica is AddReplica for a server that has been running for long.
func (s *Server) addOldReplica() *Server {
	replica := s.world.newServer(replicaAge)
	replica.Follow(s)
	return replica
}

// Replicas returns the running servers that have been told to follow this one, whether
// or not they reach it.
func (s *Server) Replicas() []*Server {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.world.servers), func(other *Server) bool {
		return other.process == nil || other.process.follows != s
	})
}

// Follow is REPLICAOF. The resync is partial if the master has all of this server's
// writes, and otherwise full. The server must be running, and its connections stay open.
func (s *Server) Follow(master *Server) {
	s.change(fmt.Sprintf("follows %v", master), func() { s.process.follow(master) })
}

// Demote is Follow, but always by full resync, which loses the server's own data and history.
func (s *Server) Demote(master *Server) {
	s.change(fmt.Sprintf("is demoted under %v", master), func() {
		s.process.follow(master)
		s.process.upstream, s.process.replID = nil, s.world.newReplID()
	})
}

// Promote is REPLICAOF NO ONE. It tells no other server, and moves no address. The
// server must be running.
func (s *Server) Promote() { s.change("is promoted", func() { s.process.promote() }) }

// PromotedReplica promotes a replica of the snapshot's server, and sets it back as if it
// had received nothing since the snapshot. If that server has no replica left, one is
// made up. No address leads to it yet.
//
// The replica may have answered a WAIT for the writes that it now loses, which no real
// one does. Where that matters, use CutFrom and Promote.
func (w *World) PromotedReplica(replicated Snapshot) *Server {
	var s *Server
	if replicas := replicated.of.Replicas(); len(replicas) > 0 {
		s = replicas[0]
	} else {
		s = w.newServer(replicaAge)
	}
	s.change(fmt.Sprintf("is promoted, with data that is %v old", time.Since(replicated.taken)), func() {
		p := s.process
		p.data, p.history = replicated.data.clone(), replicated.history
		p.follows, p.hasBacklog, p.backlog = replicated.of, true, nil
		p.received++
		p.promote()
	})
	return s
}

// FailOver is FailOverTo the first replica, which is added if there is none.
func (s *Server) FailOver() (heir *Server) {
	if len(s.Replicas()) == 0 {
		s.addOldReplica()
	}
	heir = s.Replicas()[0]
	s.FailOverTo(heir)
	return heir
}

// FailOverTo is FAILOVER: the replica gets every write and is promoted, and this server
// follows it by partial resync. As in Redis, other replicas still follow this server, and
// nothing happens unless the replica is attached and reachable. No address moves.
func (s *Server) FailOverTo(heir *Server) (done bool) {
	s.change(fmt.Sprintf("fails over to %v", heir), func() {
		if s.process == nil || s.process.isReplica() || heir.process == nil {
			return
		}
		f := heir.process.upstream
		if f == nil || f.master != s.process || f.cut() {
			return
		}
		f.deliver(s.process.offset)
		heir.process.promote()
		s.process.follow(heir)
		done = true
	})
	return done
}

// RestartAsReplica kills the process, if it runs, and starts one that follows a master.
// With the zero Snapshot it starts empty.
func (s *Server) RestartAsReplica(master *Server, snapshot Snapshot) {
	s.change(fmt.Sprintf("restarts as a replica of %v", master), func() {
		s.stop()
		s.start(newStore())
		if snapshot.data != nil {
			s.process.data = snapshot.data.clone()
		}
		if snapshot.replicated {
			s.process.history = history{replID: snapshot.replID, offset: snapshot.offset}
		}
		s.process.follow(master)
	})
}

// Reattach closes a replica's connection to its master. It makes a new one as soon as it
// can, which the master counts as a resync. The server must be running.
func (s *Server) Reattach() { s.change("reattaches", func() { s.process.upstream = nil }) }

// LagReplication makes writes reach this server d late, whenever it is a replica.
func (s *Server) LagReplication(d time.Duration) {
	s.change(fmt.Sprintf("replicates %v late", d), func() { s.replicationLag = d })
}

// CutFrom stops all packets between this server and the others, and tells nobody. Clients
// are not affected. A master goes on listing a replica that is cut off, for a minute.
func (s *Server) CutFrom(others ...*Server) {
	s.change(fmt.Sprintf("is cut from %v", others), func() { s.cutFrom = append(s.cutFrom, others...) })
}

// Isolate is CutFrom every other server, also those that are started later.
func (s *Server) Isolate() { s.change("is cut from all servers", func() { s.isolated = true }) }

// Rejoin undoes this server's CutFrom and Isolate. An attachment that both ends have
// kept goes on with no resync, as TCP sends again what was lost.
func (s *Server) Rejoin() { s.change("rejoins", func() { s.isolated, s.cutFrom = false, nil }) }

func (s *Server) reaches(other *Server) bool {
	return !s.isolated && !other.isolated && !slices.Contains(s.cutFrom, other) && !slices.Contains(other.cutFrom, s)
}
