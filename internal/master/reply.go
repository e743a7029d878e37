package master

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Status is what a master did with an operation.
type Status uint8

// The statuses.
const (
	NotDone  Status = iota // Reply.Err says why; after a network fault it may be done all the same
	Done                   // granted, renewed, released or answered
	Refilled               // the vote was absent, and has been put back
	Held                   // another's vote, key or ticket is in the way
	Buried                 // the vote was released or revoked
	Gone                   // the vote, or the ledger that was seen, is no longer there
)

// Reply is one master's answer to one operation.
type Reply struct {
	Status Status
	// Absent is set if a release finds that an admitted ledger lacks the vote, or a
	// revocation that the vote has been replaced or released.
	Absent bool
	// Err, if set, forbids counting the reply as a vote, whatever its Status.
	Err error
	// Mark is the previous token mark, if that was not below the vote's token.
	Mark int64
	// Text is an answer, or for Held who is in the way; see Blocker.
	Text string
	View *View // nil if no server answered
}

// Blocker returns what a Held reply ran into. For a semaphore, slots has a character
// per slot, '0' where it is free; it is empty if a Held reply has no room, or a
// grant no company.
func (r Reply) Blocker() (who, slots string) {
	who, slots, _ = strings.Cut(r.Text, " ")
	return who, slots
}

// resultsByPosition sorts a script's results, which come in any order, to its n
// operations; it returns nil if there are none. As no result means "done", one that
// finds no place spoils them all.
func resultsByPosition(values []string, n int) (results []string, ok bool) {
	if len(values) < 2 || len(values)%2 != 0 {
		return nil, false
	}
	if len(values) > 2 {
		results = make([]string, n)
	}
	for pair := range slices.Chunk(values[2:], 2) {
		at, err := strconv.Atoi(pair[0])
		if err != nil || at < 0 || at >= n || results[at] != "" || pair[1] == "" {
			return nil, false
		}
		results[at] = pair[1]
	}
	return results, true
}

// parseResult reads one operation's result; 6-votes.lua lists the forms.
func parseResult(result string, r *Reply) {
	if result == "" {
		return
	}
	text := result[1:]
	digits, _, _ := strings.Cut(text, " ")
	number := func() int64 {
		n, _ := strconv.ParseInt(digits, 10, 64)
		return n
	}
	switch result[0] {
	case 'm':
		r.Mark, r.Text = number(), text[len(digits):]
	case '=':
		r.Text = text
	case 'f':
		r.Status = Refilled
	case 'h':
		r.Status, r.Text = Held, text
	case 'b':
		r.Status = Buried
	case 'g':
		r.Status = Gone
	case 'u':
		r.Status = NotDone
	case 'a':
		r.Absent = true
	case 'l':
		r.Status, r.Err = NotDone, &LimitError{InUse: int(number())}
	case 'k':
		what := map[string]string{"type": "is no string", "lasting": "has no expiry"}[text]
		r.Status, r.Err = NotDone, Misconfigured("a key of that name exists and %s, so it is no lock: "+
			"choose another name, or a prefix", what)
	default:
		r.Status, r.Err = NotDone, errMalformed
	}
}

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
	// Stranger is set if the plain key is not ours. StrangerLeft is negative if it never expires.
	Stranger     bool
	StrangerLeft time.Duration
}

// ParseRecord reads the answer to Inspect.
func ParseRecord(text string) (r Record, err error) {
	parts := splitSized(text)
	var stranger string
	var millis int64
	if len(parts) == 0 {
		return r, errMalformed
	}
	if _, err := fmt.Sscanf(parts[0], "%d %s %d", &r.Waiters, &stranger, &millis); err != nil {
		return r, errMalformed
	}
	r.Stranger, r.StrangerLeft = stranger != "-", time.Duration(millis)*time.Millisecond
	for _, part := range parts[1:] {
		if len(part) <= timeWidth {
			return r, errMalformed
		}
		left, _ := strconv.ParseInt(part[:timeWidth], 10, 64)
		vote, err := ParseVote(part[timeWidth+1:])
		if err != nil {
			return r, err
		}
		r.Votes = append(r.Votes, StoredVote{vote, time.Duration(left) * time.Microsecond, part[timeWidth] == '1'})
	}
	return r, nil
}

// ParsePage reads the answer to List. The last page has cursor 0.
func ParsePage(text string) (cursor uint64, keys []string) {
	parts := splitSized(text)
	if len(parts) == 0 {
		return 0, nil
	}
	cursor, _ = strconv.ParseUint(parts[0], 10, 64)
	return cursor, parts[1:]
}

// ParseSweep reads the answer to Sweep.
func ParseSweep(text string) (cursor uint64, swept int) {
	first, second, _ := strings.Cut(text, " ")
	cursor, _ = strconv.ParseUint(first, 10, 64)
	swept, _ = strconv.Atoi(second)
	return cursor, swept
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
