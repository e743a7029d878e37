package ledger

import (
	"strconv"
	"strings"
	"time"
)

// HandOffLife is how long a vote stands that a release has granted to a waiter, unless its TTL is
// less. It is short because the waiter may be dead, and then blocks the name for that long. It is
// still long enough for a live waiter to lose a renewal or two.
const HandOffLife = 3 * time.Second

// HandOff is the message by which a server tells a waiter that a release has granted the vote that its
// ticket offered.
type HandOff struct {
	Vote     ID
	Proposal int64 // of the acquire that made the offer
	Token    int64 // is above the name's earlier marks there
	Time     int64 // the server's, in microseconds
	Limits
	Marker  string // that the ledger was admitted under
	History string // the server's master_replid
}

var (
	handOffVote                            = fieldAt("handOff.vote")
	handOffSign, handOffProposal           = fieldAt("handOff.sign"), fieldAt("handOff.proposal")
	handOffToken, handOffTime, handOffRest = fieldAt("handOff.token"), fieldAt("handOff.time"), fieldAt("handOff.rest")
)

// ParseHandOff returns what a wake-up says of a hand-off, or nil.
func ParseHandOff(message string) *HandOff {
	if len(message) < handOffRest.at || handOffSign.of(message) != "@" {
		return nil
	}
	rest := strings.Split(handOffRest.of(message), " ")
	if len(rest) != 4 {
		return nil
	}
	var numbers [5]int64
	for i, digits := range [...]string{handOffProposal.of(message), handOffToken.of(message), handOffTime.of(message), rest[0], rest[1]} {
		n, err := strconv.ParseUint(digits, 10, 53)
		if err != nil {
			return nil
		}
		numbers[i] = int64(n)
	}
	limits := Limits{MaxTTL: time.Duration(numbers[3]) * time.Millisecond, TTLCap: time.Duration(numbers[4]) * time.Millisecond}
	return &HandOff{
		Vote: ID([]byte(handOffVote.of(message))), Proposal: numbers[0], Token: numbers[1], Time: numbers[2],
		Limits: limits, Marker: rest[2], History: rest[3],
	}
}
