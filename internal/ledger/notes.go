package ledger

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

// These bound the field that has a ledger's notes.
const (
	MostNotes     = 16
	MostAddresses = 3 // of one entry
)

// Tag stands for an address or a run_id in a note. It is a short hash, so that a note is
// cheap to send with every script, and shows nothing of an address.
type Tag string

// TagOf returns the tag of an address or a run_id.
func TagOf(text string) Tag {
	sum := sha256.Sum256([]byte(text))
	return Tag(base64.RawURLEncoding.EncodeToString(sum[:5]))
}

// Entry is one master in a note.
type Entry struct {
	RunID     Tag   // the last that a client saw; empty if none has
	Addresses []Tag // by which clients know it, the oldest first
}

// Note is a ledger's record that some clients use a certain list of masters. While a master is being
// swapped, clients with different lists could each win a majority of their own. The notes tell each
// client of the other lists, so that it can win those as well; see internal/safety/lists.go.
type Note struct {
	Entries []Entry
	// Used is when a client last said that it has this list, in microseconds by the ledger's
	// clock. Zero stands for the present. A ledger's only note is stored with no time.
	Used int64
}

// Notes is the field in which a ledger keeps its notes, with a space between them. A note is
// its size, a comma before each entry, and an at sign before its time. An entry is its run_id,
// and a full stop before each address.
//
// Each run_id and address is stored as its Tag. A note has a time only if there are several notes.
type Notes string

const (
	// NoNotes is what the script reports if the field is absent.
	NoNotes Notes = "-"
	// loneNote is the only note of a lone master. It names no server, and so stays true
	// whatever happens to that master.
	loneNote Notes = "1"
)

// EncodeNotes returns the field. It has a star for each time that the script is to fill in.
func EncodeNotes(notes ...Note) Notes {
	switch {
	case len(notes) == 0:
		return NoNotes
	case len(notes) == 1 && len(notes[0].Entries) == 1:
		return loneNote
	case len(notes) == 1:
		return Notes(encodeEntries(notes[0].Entries))
	}
	texts := make([]string, len(notes))
	for i, note := range notes {
		used := "*"
		if note.Used != 0 {
			used = fmt.Sprintf("%016d", note.Used)
		}
		texts[i] = encodeEntries(note.Entries) + "@" + used
	}
	return Notes(strings.Join(texts, " "))
}

func encodeEntries(entries []Entry) string {
	var text strings.Builder
	text.WriteString(strconv.Itoa(len(entries)))
	for _, entry := range entries {
		text.WriteString("," + string(entry.RunID))
		for _, address := range entry.Addresses {
			text.WriteString("." + string(address))
		}
	}
	return text.String()
}

// Parse returns the notes of a ledger whose own master is self.
func (n Notes) Parse(self Entry) (notes []Note) {
	switch n {
	case NoNotes:
		return nil
	case loneNote:
		return []Note{{Entries: []Entry{self}}}
	}
	for text := range strings.FieldsSeq(string(n)) {
		notes = append(notes, parseNote(text))
	}
	return notes
}

// parseNote errs on the safe side. An entry that it cannot read stays empty, and so matches no
// master. A time that it cannot read is the present.
func parseNote(text string) Note {
	text, digits, _ := strings.Cut(text, "@")
	used, _ := strconv.ParseInt(digits, 10, 64)
	parts := strings.Split(text, ",")
	size, _ := strconv.ParseUint(parts[0], 10, 6)
	entries := make([]Entry, max(int(size), len(parts)-1, 1))
	for i, part := range parts[1:] {
		tags := strings.Split(part, ".")
		entries[i].RunID = Tag(tags[0])
		for _, address := range tags[1:] {
			entries[i].Addresses = append(entries[i].Addresses, Tag(address))
		}
	}
	return Note{entries, used}
}

// SetNotes replaces a ledger's notes, if they and the ledger are still as a probe saw them. It
// also puts a floor under all tokens, which may be zero.
func SetNotes(shard int, seen State, notes Notes, floor int64) Request {
	arguments := fmt.Sprintf("%s|%s|%s|%016d", seen.Version, cmp.Or(seen.Notes, NoNotes), notes, floor)
	return ledgerRequest(VerbNotes, shard, arguments)
}
