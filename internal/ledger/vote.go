package ledger

import (
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// ErrMalformed is the error for any text that is not of its shape.
var ErrMalformed = errors.New("malformed ledger entry")

// ID names one vote or one ticket.
type ID [22]byte

const idDigits = "0123456789abcdefghijklmnopqrstuv"

var idCount = fieldAt("id.count")

// IDs makes the ids of one client's votes and tickets. None repeats.
type IDs struct {
	client string
	count  atomic.Uint64
}

// NewIDs picks a random client id.
func NewIDs() *IDs { return &IDs{client: strings.ToLower(rand.Text()[:idCount.at])} }

// Client returns the part that all these ids share.
func (ids *IDs) Client() string { return ids.client }

// Next returns a new id.
func (ids *IDs) Next() (id ID) {
	copy(id[:], ids.client)
	for i, n := len(id)-1, ids.count.Add(1); i >= idCount.at; i, n = i-1, n>>5 {
		id[i] = idDigits[n&31]
	}
	return id
}

// bestEffortSign is none of idDigits, so no count begins with it.
const bestEffortSign = 'z'

// ForBestEffort returns the id marked as that of a best-effort vote.
func (id ID) ForBestEffort() ID {
	id[idCount.at] = bestEffortSign
	return id
}

// BestEffort reports whether the id is so marked.
func (id ID) BestEffort() bool { return id[idCount.at] == bestEffortSign }

// Kind is the kind of a hold.
type Kind byte

// The kinds, as the ledger stores them.
const (
	Exclusive Kind = 'x'
	Shared    Kind = 's'
	Permit    Kind = 'p'
)

// Stage is how far the holder of a vote has come. It is stored in place of the seat, which only a
// permit needs, so a permit has none. Clients that know of no stages see an ordinary vote.
type Stage int

// The stages. A vote never returns to an earlier one. The later ones are above any seat, so that
// a seat which an older client has left in a vote is never taken for them.
const (
	Working  Stage = 0    // its holder may be at work
	Kept     Stage = 9001 // its holder has unlocked, and it stands for HoldAtLeast
	Finished Stage = 9002 // its holder's work has succeeded, and it stands as the record of that
)

// Vote is what a master stores for a hold, beside its deadline.
type Vote struct {
	ID   ID
	Kind Kind
	// A semaphore has Limit seats, and each permit takes one.
	Seat, Limit int
	Stage       Stage
	TTL         time.Duration
	Token       int64
	Label       string

	date int64 // of the grant, or 0 if the token has the same; see Date
}

var (
	voteID, voteKind, voteSeat = fieldAt("vote.id"), fieldAt("vote.kind"), fieldAt("vote.seat")
	voteLimit, voteTTL         = fieldAt("vote.limit"), fieldAt("vote.ttl")
	voteToken, voteLabel       = fieldAt("vote.token"), fieldAt("vote.label")
)

// put writes all but the label.
func (v *Vote) put(b []byte) {
	copy(voteID.in(b), v.ID[:])
	b[voteKind.at] = byte(v.Kind)
	seat := int64(v.Stage)
	if v.Kind == Permit {
		seat = int64(v.Seat)
	}
	voteSeat.putNumber(b, seat)
	voteLimit.putNumber(b, int64(v.Limit))
	voteTTL.putNumber(b, v.TTL.Milliseconds())
	voteToken.putNumber(b, v.Token)
}

// Encode returns the vote as the ledger stores it.
func (v *Vote) Encode() []byte {
	b := make([]byte, voteLabel.at)
	v.put(b)
	return v.appendLabel(b)
}

// ParseVote is the inverse of Encode.
func ParseVote(text string) (v Vote, err error) {
	if len(text) < voteLabel.at || strings.Trim(voteID.of(text), idDigits+"wxyz") != "" {
		return v, ErrMalformed
	}
	number := func(f field) int64 {
		n, bad := strconv.ParseUint(f.of(text), 10, 53)
		if bad != nil {
			err = ErrMalformed
		}
		return int64(n)
	}
	v = Vote{
		ID: ID([]byte(voteID.of(text))), Kind: Kind(text[voteKind.at]), Seat: int(number(voteSeat)), Limit: int(number(voteLimit)),
		TTL: time.Duration(number(voteTTL)) * time.Millisecond, Token: number(voteToken),
	}
	v.Label, v.date = cutDate(voteLabel.of(text))
	if v.Kind != Permit {
		v.Seat, v.Stage = 0, Stage(v.Seat)
	}
	if v.Kind != Exclusive && v.Kind != Shared && v.Kind != Permit || v.Kind == Permit && v.Seat >= v.Limit {
		err = ErrMalformed
	}
	return v, err
}

// Ticket is a waiter's place in a name's queue. Time and ID together are its rank. Every master gets
// the same rank, so all agree on the order of the waiters.
type Ticket struct {
	Time  int64 // cluster time when the wait began
	ID    ID
	Kind  Kind
	Limit int
	Life  time.Duration // zero: the ticket ranks its bearer, but is not stored
}

var (
	ticketTime, ticketID, ticketKind = fieldAt("ticket.rank.time"), fieldAt("ticket.rank.id"), fieldAt("ticket.kind")
	ticketLimit, ticketLife          = fieldAt("ticket.limit"), fieldAt("ticket.life")
)

// noTicket is sent in place of a nil ticket. It ranks behind every waiter, and has no life, so it is
// never stored.
var noTicket = strings.Repeat("9", ticketKind.at) + "x00000000"

func (t *Ticket) put(b []byte) {
	if t == nil {
		copy(b, noTicket)
		return
	}
	t.putRank(b)
	b[ticketKind.at] = byte(t.Kind)
	ticketLimit.putNumber(b, int64(t.Limit))
	ticketLife.putNumber(b, t.Life.Milliseconds())
}

func (t *Ticket) putRank(b []byte) {
	ticketTime.putNumber(b, t.Time)
	copy(ticketID.in(b), t.ID[:])
}
