package ledger

import (
	"fmt"
	"strconv"
	"time"
)

// StoredVote is a vote as one master has it.
type StoredVote struct {
	Vote
	Left    time.Duration
	Revoked bool
}

// Record is what one master has on one key.
type Record struct {
	Votes   []StoredVote
	Waiters int
	// Foreign is set if the plain key is not ours. ForeignLeft is negative if it never expires.
	Foreign     bool
	ForeignLeft time.Duration
	// OtherPrefixSize is set if that key is the lock of a client with another prefix. That many
	// bytes of the key are its prefix.
	OtherPrefixSize *int
	// Next is the page that is still to be read, or empty once the record is whole.
	Next string

	places map[ID]int // of Votes, once there are several pages
}

// Reading is a way to read a record. The ways differ only for one that has more than a page.
type Reading byte

// The ways to read.
const (
	// Exact finds each vote that stands from the first page to the last. For that it goes
	// through the whole ledger.
	Exact Reading = 'e'
	// Walked follows the name's own lists, so other names cost nothing. It may miss a vote
	// that is cut short meanwhile, by a release that leaves it standing or by a revocation.
	Walked Reading = 'w'
	// Brief is Walked, and counts no more than BriefWaiters tickets.
	Brief Reading = 'b'

	scanned Reading = 's' // the later pages of Exact
)

var readingNames = map[string]Reading{"exact": Exact, "brief": Brief, "scan": scanned}

// BriefWaiters is how many tickets a Brief reading counts at most.
const BriefWaiters = 16

const noPage = "-"

// Walks reports whether the page that is still to be read is one of a walk.
func (r *Record) Walks() bool { return r.Next[0] == byte(Walked) || r.Next[0] == byte(Brief) }

// AddPage reads the answer to Inspect or InspectPage. The whole record has each vote once.
// Over several pages, Waiters is an estimate.
func (r *Record) AddPage(text string) error {
	page, err := ParseRecord(text)
	if err != nil {
		return err
	}
	if r.Next == "" && page.Next == "" {
		*r = page
		return nil
	}
	if r.places == nil {
		r.places = map[ID]int{}
	}
	for _, vote := range page.Votes {
		if at, seen := r.places[vote.ID]; seen {
			r.Votes[at] = vote
			continue
		}
		r.places[vote.ID] = len(r.Votes)
		r.Votes = append(r.Votes, vote)
	}
	r.Waiters += page.Waiters
	r.Foreign, r.ForeignLeft, r.OtherPrefixSize, r.Next = page.Foreign, page.ForeignLeft, page.OtherPrefixSize, page.Next
	return nil
}

var inspectedLeft, inspectedRevoked, inspectedVote = fieldAt("inspected.left"), fieldAt("inspected.revoked"), fieldAt("inspected.vote")

// ParseRecord reads one page.
func ParseRecord(text string) (r Record, err error) {
	parts := splitSized(text)
	var foreign string
	var millis int64
	var prefixSize int
	if len(parts) == 0 {
		return r, ErrMalformed
	}
	if _, err := fmt.Sscanf(parts[0], "%d %s %d %d %s", &r.Waiters, &foreign, &millis, &prefixSize, &r.Next); err != nil {
		return r, ErrMalformed
	}
	if prefixSize >= 0 {
		r.OtherPrefixSize = &prefixSize
	}
	if r.Next == noPage {
		r.Next = ""
	}
	r.Foreign, r.ForeignLeft = foreign != "-", time.Duration(millis)*time.Millisecond
	for _, part := range parts[1:] {
		vote, err := parseInspected(part)
		if err != nil {
			return r, err
		}
		r.Votes = append(r.Votes, vote)
	}
	return r, nil
}

func parseInspected(text string) (StoredVote, error) {
	if len(text) < inspectedVote.at {
		return StoredVote{}, ErrMalformed
	}
	left, _ := strconv.ParseInt(inspectedLeft.of(text), 10, 64)
	vote, err := ParseVote(inspectedVote.of(text))
	return StoredVote{vote, time.Duration(left) * time.Microsecond, inspectedRevoked.of(text) == "1"}, err
}

// ParsePage reads the answer to List. The last page has cursor 0.
func ParsePage(text string) (cursor uint64, items []string) {
	parts := splitSized(text)
	if len(parts) == 0 {
		return 0, nil
	}
	cursor, _ = strconv.ParseUint(parts[0], 10, 64)
	return cursor, parts[1:]
}

// splitSized splits strings that each follow their length in four digits.
func splitSized(text string) (parts []string) {
	for len(text) >= 4 {
		size, err := strconv.ParseUint(text[:4], 10, 16)
		end := 4 + int(size)
		if err != nil || end > len(text) {
			break
		}
		parts, text = append(parts, text[4:end]), text[end:]
	}
	return parts
}
