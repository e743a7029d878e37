package master

import (
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Widths of the fixed fields that the Lua reads by position.
const (
	clientWidth = 12
	idWidth     = 22
	slotWidth   = 4
	ttlWidth    = 9
	timeWidth   = 16
	rankWidth   = timeWidth + idWidth
	seatWidth   = idWidth + 1 + 2*slotWidth + ttlWidth // a line up to its token
	ticketWidth = rankWidth + 1 + 2*slotWidth
)

const idDigits = "0123456789abcdefghijklmnopqrstuv"

// IDs makes the ids of one client's votes and tickets. None repeats.
type IDs struct {
	client string
	count  atomic.Uint64
}

// NewIDs picks a random client id.
func NewIDs() *IDs { return &IDs{client: strings.ToLower(rand.Text()[:clientWidth])} }

// Client returns the part that all these ids share.
func (ids *IDs) Client() string { return ids.client }

// ID names one vote or one ticket.
type ID [idWidth]byte

// Next returns a new id.
func (ids *IDs) Next() (id ID) {
	copy(id[:], ids.client)
	for i, n := idWidth-1, ids.count.Add(1); i >= clientWidth; i, n = i-1, n>>5 {
		id[i] = idDigits[n&31]
	}
	return id
}

// Kind is the kind of a hold.
type Kind byte

// The kinds, as the ledger stores them.
const (
	Exclusive Kind = 'x'
	Shared    Kind = 's'
	Permit    Kind = 'p'
)

// Vote is what a master stores for a hold, beside its deadline.
type Vote struct {
	ID          ID
	Kind        Kind
	Slot, Limit int // of a permit
	TTL         time.Duration
	Token       int64
	Label       string
}

func (v *Vote) appendSeat(b []byte) []byte {
	b = append(append(b, v.ID[:]...), byte(v.Kind))
	b = appendDigits(b, int64(v.Slot), slotWidth)
	b = appendDigits(b, int64(v.Limit), slotWidth)
	return appendDigits(b, v.TTL.Milliseconds(), ttlWidth)
}

// AppendLine appends the vote as the ledger stores it.
func (v *Vote) AppendLine(b []byte) []byte {
	return append(appendDigits(v.appendSeat(b), v.Token, timeWidth), v.Label...)
}

var errMalformed = errors.New("malformed ledger entry")

// ParseVote is the inverse of AppendLine.
func ParseVote(line string) (v Vote, err error) {
	if len(line) < seatWidth+timeWidth || strings.Trim(line[:idWidth], idDigits+"wxyz") != "" {
		return v, errMalformed
	}
	copy(v.ID[:], line)
	v.Kind, line = Kind(line[idWidth]), line[idWidth+1:]
	number := func(width int) int64 {
		n, bad := strconv.ParseUint(line[:width], 10, 53)
		if line = line[width:]; bad != nil {
			err = errMalformed
		}
		return int64(n)
	}
	v.Slot, v.Limit = int(number(slotWidth)), int(number(slotWidth))
	v.TTL, v.Token = time.Duration(number(ttlWidth))*time.Millisecond, number(timeWidth)
	v.Label = line
	if v.Kind != Exclusive && v.Kind != Shared && v.Kind != Permit || v.Kind == Permit && v.Slot >= v.Limit {
		err = errMalformed
	}
	return v, err
}

// Ticket is a waiter's place in the order that all masters share.
type Ticket struct {
	Time  int64 // cluster time when the wait began
	ID    ID
	Kind  Kind
	Limit int
	Life  time.Duration // zero: the ticket ranks its bearer, but is not stored
	// Leads says that the ticket also stands for waiters behind it in its client. No
	// later waiter passes it, and it stays until it is dropped with Leads unset.
	Leads bool
}

// noTicket ranks behind every waiter.
var noTicket = strings.Repeat("9", rankWidth) + "x00000000"

func (t *Ticket) append(b []byte) []byte {
	if t == nil {
		return append(b, noTicket...)
	}
	b = append(appendDigits(b, t.Time, timeWidth), t.ID[:]...)
	kind := byte(t.Kind)
	if t.Leads {
		kind -= 'a' - 'A'
	}
	b = appendDigits(append(b, kind), int64(t.Limit), slotWidth)
	return appendDigits(b, t.Life.Milliseconds(), slotWidth)
}

func appendDigits(b []byte, n int64, width int) []byte {
	b = append(b, "0000000000000000"[:width]...)
	for i := len(b) - 1; n > 0; i, n = i-1, n/10 {
		b[i] = byte('0' + n%10)
	}
	return b
}
