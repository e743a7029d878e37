package ledger

import (
	"slices"
	"strconv"
	"strings"
)

// Status is what a master did with a request.
type Status uint8

// The statuses.
const (
	NotDone    Status = iota // after a network fault it may be done all the same
	Done                     // granted, renewed, released or answered
	Refilled                 // the vote was absent, and has been put back
	Blocked                  // another's vote, key or ticket is in the way
	Tombstoned               // the vote was released or revoked
	Gone                     // the vote, or the ledger that was seen, is no longer there
	NoLock                   // the name's key is an application's; Text says how that shows
)

// ForeignLock is the Blocker of a name that another library has locked.
const ForeignLock = "plain"

// ExpiredReaders is the Blocker of a vote that must wait until those have been removed.
// Each request for the name removes some.
const ExpiredReaders = "expired"

// Result is what the script says of one request.
type Result struct {
	Status Status
	// Absent is set if a release did not find the vote, or a revocation found it replaced or released.
	Absent bool
	// Mark is the previous token mark, if that was not below the vote's token.
	Mark int64
	// Text is an answer, or for Blocked who is in the way; see Blocker.
	Text string
}

// Blocker returns what a Blocked result ran into: the id of a vote, the rank of a ticket, the kind of
// the holders if they share the name, ForeignLock or ExpiredReaders.
//
// For a semaphore, seats has a character for each seat, which is '0' if that is free. It is given with
// a refusal if another seat could be had, and with a grant if other permits are held.
func (r Result) Blocker() (who, seats string) {
	firstLine, _, _ := strings.Cut(r.Text, "\n")
	who, seats, _ = strings.Cut(firstLine, " ")
	return who, seats
}

// Holder returns a vote that stood on the names of a Blocked acquire, if any did.
func (r Result) Holder() (vote StoredVote, found bool) {
	_, text, _ := strings.Cut(r.Text, "\n")
	vote, err := parseInspected(text)
	return vote, r.Status == Blocked && err == nil
}

// Output is the reply of one run of the script.
type Output struct {
	Time    int64  // the server's, in microseconds
	State   string // see ParseOutputState
	results []string
}

// ParseOutput matches a script's results, which come in any order, to its n requests. A request that
// was simply done has no result. So a result with a bad position fails the whole reply: if it were
// ignored, a refusal would read as a grant.
func ParseOutput(values []string, n int) (Output, error) {
	if len(values) < 2 || len(values)%2 != 0 {
		return Output{}, ErrMalformed
	}
	micros, err := strconv.ParseInt(values[0], 10, 64)
	if err != nil {
		return Output{}, ErrMalformed
	}
	out := Output{Time: micros, State: values[1]}
	if len(values) > 2 {
		out.results = make([]string, n)
	}
	for pair := range slices.Chunk(values[2:], 2) {
		at, err := strconv.Atoi(pair[0])
		if err != nil || at < 0 || at >= n || out.results[at] != "" || pair[1] == "" {
			return Output{}, ErrMalformed
		}
		out.results[at] = pair[1]
	}
	return out, nil
}

// Result returns that of the request at a position.
func (out Output) Result(at int) Result {
	if out.results == nil {
		return Result{Status: Done}
	}
	return parseResult(out.results[at])
}

// The first letters of results. A request that was simply done has none.
const (
	// Granted. The name's previous mark follows if that was not below the token, or else 0; then
	// a space and the seats, if other permits are held.
	resultEarlierMark = 'm'
	resultAnswer      = '=' // the answer to a question follows
	resultAbsent      = 'a' // done, and the vote that was to be released or revoked had gone
	resultRefilled    = 'f'
	// Who is in the way follows; then a space and the seats, if any is free; and for an
	// acquire a new line and a vote that stands, if any does.
	resultHeld       = 'h'
	resultTombstoned = 'b'
	resultGone       = 'g'
	resultNoLock     = 'k' // what the key is follows
	resultCannotVote = 'u'
)

// resultNames has what the Lua calls each, as in ${result.held}.
var resultNames = map[string]byte{
	"earlierMark": resultEarlierMark, "answer": resultAnswer, "absent": resultAbsent, "refilled": resultRefilled, "held": resultHeld,
	"tombstoned": resultTombstoned, "gone": resultGone, "noLock": resultNoLock, "cannotVote": resultCannotVote,
}

var statuses = [256]Status{
	resultEarlierMark: Done, resultAnswer: Done, resultAbsent: Done, resultRefilled: Refilled, resultHeld: Blocked,
	resultTombstoned: Tombstoned, resultGone: Gone, resultNoLock: NoLock, resultCannotVote: NotDone,
}

func parseResult(text string) Result {
	if text == "" {
		return Result{Status: Done}
	}
	if text[0] == resultEarlierMark {
		digits, _, _ := strings.Cut(text[1:], " ")
		mark, _ := strconv.ParseInt(digits, 10, 64) // the script has compared it as digits
		return Result{Status: Done, Mark: mark, Text: text[1+len(digits):]}
	}
	return Result{Status: statuses[text[0]], Absent: text[0] == resultAbsent, Text: text[1:]}
}
