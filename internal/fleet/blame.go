package fleet

import "github.com/quorate/quorate/internal/faults"

// An error should name the server that had the fault. By the time that anyone reads it, another may have taken
// its place, so a round records the address as the master fails.

// noteServer is called under mu, for a master that has given a fault or no answer.
func (r *Round) noteServer(index int) {
	addr := r.fleet.masters[index].ServerAddr(r.op.Shard)
	if addr == "" {
		return
	}
	if r.servers == nil {
		r.servers = make([]string, len(r.ballots))
	}
	r.servers[index] = addr
}

// noteOpenServers is called under mu, as the asker stops waiting.
func (r *Round) noteOpenServers() {
	if r.sealed.Load() {
		return
	}
	for index := range r.ballots {
		if r.tally.Open().Has(index) {
			r.noteServer(index)
		}
	}
}

// blame adds the server's address to a master's fault in a sealed round, if the master has several servers.
func (r *Round) blame(index int, fault error) error {
	if r.servers == nil {
		return fault
	}
	return faults.OfServer(r.servers[index], fault)
}
