package safety

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// Member is what a client knows of one master on its own list.
type Member struct {
	Address ledger.Tag
	Met     []ledger.Tag // the run_ids that the client has found there, the latest last
	Present ledger.Tag   // the run_id of the server that is answering, if any
}

func (m Member) entry() ledger.Entry {
	entry := ledger.Entry{RunID: m.Present, Addresses: []ledger.Tag{m.Address}}
	if len(m.Met) > 0 {
		entry.RunID = cmp.Or(m.Present, m.Met[len(m.Met)-1])
	}
	return entry
}

// Members is a client's list of masters.
type Members []Member

// Note returns the note of this list.
func (ms Members) Note() ledger.Note {
	entries := make([]ledger.Entry, len(ms))
	for i, m := range ms {
		entries[i] = m.entry()
	}
	return ledger.Note{Entries: entries}
}

// Read returns the notes that one of the members has reported.
func (ms Members) Read(index int, notes ledger.Notes) []ledger.Note {
	return notes.Parse(ms[index].entry())
}

// nobody stands in a pairing for an entry that is none of the client's masters.
const nobody = -1

// pairing has, for each entry of a note, the index of the member that it is.
type pairing []int

// pair finds the client's masters in a note. Clients may know one master by different
// addresses, and a restart or failover changes its run_id, so either one identifies it. The
// run_id goes first, since one address, such as a tunnel's, may lead two clients to different
// masters.
func (ms Members) pair(note ledger.Note) pairing {
	p := pairing(slices.Repeat([]int{nobody}, len(note.Entries)))
	p.extend(ms, func(at int, m Member) bool { return slices.Contains(m.Met, note.Entries[at].RunID) })
	p.extend(ms, func(at int, m Member) bool { return slices.Contains(note.Entries[at].Addresses, m.Address) })
	return p
}

// extend pairs the entries that are left with members that are left.
func (p pairing) extend(ms Members, same func(at int, m Member) bool) {
	for at := range p {
		for index, m := range ms {
			if p[at] == nobody && !slices.Contains(p, index) && same(at, m) {
				p[at] = index
			}
		}
	}
}

func (p pairing) list() quorum.List {
	list := quorum.List{Size: len(p)}
	for _, index := range p {
		if index != nobody {
			list.Shared |= quorum.Of(index)
		}
	}
	if p[0] != nobody {
		list.First = quorum.Of(p[0])
	}
	return list
}

// isOwn reports whether a note is of the client's list. The order matters only in a list of even
// size, where the first master decides which half covers it.
func (ms Members) isOwn(note ledger.Note) bool {
	p := ms.pair(note)
	sameMasters := len(p) == len(ms) && !slices.Contains(p, nobody)
	return sameMasters && (len(ms)%2 == 1 || p[0] == 0)
}

// refreshed returns notes with this client's addresses, and with the run_ids that it finds now. Otherwise a
// client that starts after a restart, and knows the master by another address, could not find it in the note.
func (ms Members) refreshed(notes []ledger.Note) []ledger.Note {
	fresh := slices.Clone(notes)
	for i, note := range notes {
		fresh[i].Entries = slices.Clone(note.Entries)
		for at, index := range ms.pair(note) {
			if index != nobody && ms[index].Present != "" {
				fresh[i].Entries[at] = ms[index].refreshed(note.Entries[at])
			}
		}
	}
	return fresh
}

// refreshed returns an entry with this member's address and run_id. If the entry has no room for the address,
// it displaces another only when the run_id changes too. Otherwise clients with more addresses than there is
// room for would go on displacing each other's.
func (m Member) refreshed(entry ledger.Entry) ledger.Entry {
	addresses := entry.Addresses
	switch {
	case slices.Contains(addresses, m.Address):
	case len(addresses) < ledger.MostAddresses:
		addresses = append(slices.Clip(addresses), m.Address)
	case entry.RunID != m.Present:
		addresses = append(slices.Clone(addresses[1:]), m.Address)
	}
	return ledger.Entry{RunID: m.Present, Addresses: addresses}
}

// sameList reports whether two notes plainly stand for one list.
func (ms Members) sameList(a, b ledger.Note) bool {
	return ms.isOwn(a) && ms.isOwn(b) || slices.EqualFunc(a.Entries, b.Entries, sameEntry)
}

func sameEntry(a, b ledger.Entry) bool {
	return a.RunID == b.RunID && (a.RunID != "" || slices.Equal(a.Addresses, b.Addresses))
}
