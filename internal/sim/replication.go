package sim

import (
	"fmt"
	"time"
)

// replication is where a process stands in the history of its data.
type replication struct {
	isReplica    bool
	replID       string
	formerReplID string // before a promotion, if any
	formerEnd    int64  // the offset at which that history ended
}

// A replica refuses the commands that write.
const readOnly = failure("READONLY You can't write against a read only replica.")

var writes = []string{"SET", "DEL", "PEXPIRE", "HSET", "HDEL"}

// replicaAge is how long a replica has run when it is promoted.
const replicaAge = time.Hour

// PromotedReplica starts a server that has replicated another up to the snapshot,
// and has just become a master. No address leads to it yet.
func (w *World) PromotedReplica(replicated Snapshot) *Server {
	s := w.NewServer()
	s.change(fmt.Sprintf("is promoted, with data that is %v old", time.Since(replicated.taken)), func() { s.promote(replicated) })
	return s
}

func (s *Server) promote(replicated Snapshot) {
	p := s.process
	p.data, p.started = replicated.data.clone(), time.Now().Add(-replicaAge)
	// The offset grows with time, as if there were always writes.
	p.formerReplID, p.formerEnd = replicated.replID, 1+replicated.taken.Sub(s.world.began).Microseconds()
}

// FailOver is FAILOVER: a replica that has every write is promoted, and this server
// follows it by partial resync. No address leads to the heir yet.
func (s *Server) FailOver() (heir *Server) {
	heir = s.world.NewServer()
	s.change(fmt.Sprintf("fails over to %v", heir), func() {
		heir.promote(s.snapshot())
		s.process.replication = heir.process.replication
		s.process.isReplica = true
	})
	return heir
}

// Demote makes the server a replica of another by full resync, which loses its own
// data and history. Its connections stay open.
func (s *Server) Demote(master *Server) {
	s.change(fmt.Sprintf("follows %v by full resync", master), func() {
		s.process.data = master.process.data.clone()
		s.process.replication = replication{isReplica: true, replID: master.process.replID}
	})
}
