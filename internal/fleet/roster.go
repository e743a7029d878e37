package fleet

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
)

// mostRunIDs bounds the run_ids that are kept of one master, which may be a large Cluster.
const mostRunIDs = 512

// roster is what a client knows of its own list of masters. It implements server.Roster.
type roster struct {
	members atomic.Pointer[safety.Members] // with no Present; replaced under mu, and never changed
	// sent is the note that goes to each master with every script. A script reports its ledger's notes only if
	// they differ from that. So it is the note of the client's own list, spelled if possible just as that
	// master has it.
	sent [server.MaxMasters]atomic.Pointer[string]
	mu   sync.Mutex
}

func (r *roster) begin(sources []master.Source) {
	members := make(safety.Members, len(sources))
	namesakes := map[string]int{}
	for i, source := range sources {
		// Borrowed clients that have dialers of their own may all give the same address.
		members[i].Address = ledger.TagOf(source.Name + "#" + strconv.Itoa(namesakes[source.Name]))
		namesakes[source.Name]++
	}
	r.publish(members)
}

func (r *roster) publish(members safety.Members) {
	r.members.Store(&members)
	note := ledger.EncodeNotes(members.Note())
	for index := range members {
		r.send(index, note)
	}
}

func (r *roster) send(index int, note ledger.Notes) { r.sent[index].Store(new(string(note))) }

func (r *roster) known() safety.Members { return *r.members.Load() }

// meet records a server of a master, and reports whether it is new to the client.
func (r *roster) meet(index int, runID string) (isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	members, tag := slices.Clone(r.known()), ledger.TagOf(runID)
	met := members[index].Met
	if slices.Contains(met, tag) {
		return false
	}
	if len(met) == mostRunIDs {
		met = met[1:]
	}
	members[index].Met = append(slices.Clone(met), tag)
	r.publish(members)
	return true
}

// NoteFor implements server.Roster.
func (r *roster) NoteFor(index int) *string { return r.sent[index].Load() }

// RuledOutBy implements server.Roster.
func (r *roster) RuledOutBy(index int, notes ledger.Notes) int {
	members := r.known()
	return members.RuledOutBy(members.Read(index, notes))
}
