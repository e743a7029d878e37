package master

import (
	"fmt"
	"strconv"
	"time"
)

// Sink receives an operation's reply from each master. It is called on the
// master's own goroutine, and must not block.
type Sink interface {
	Deliver(master int, reply Reply)
}

// Op is one operation. The same value goes to every master, and is not changed
// once submitted.
type Op struct {
	Sink    Sink
	Expires time.Time // not sent after this; a release is repeated until then

	verb  byte
	shard int
	keys  []string
	wire  string // a verb, a key count (3), and what that verb's Lua expects
	trail *Trail

	idle   bool // part of the heartbeat, and so no reason for a look-up
	reread bool // the server's Identity is read anew first

	// Of a release:
	tombstoneAt   int  // the position in wire of the flag that asks for a tombstone
	stores, drops bool // it has a ticket to store, or to drop, wherever the vote is
	corrects      bool // where the acquire was refused, it left the queue otherwise than is wanted now
}

// The verbs; see the Lua for what each does.
const (
	verbAcquire = 'A'
	verbSwap    = 'S'
	verbRaise   = 'T'
	verbRenew   = 'N'
	verbRelease = 'R'
	verbRevoke  = 'V'
	verbProbe   = 'P'
	verbInspect = 'I'
	verbList    = 'L'
	verbSweep   = 'W'
	verbStamp   = 'Q'
	verbAdmit   = 'E'
	verbLimits  = 'M'
)

// Shard returns the shard that the operation works on.
func (op *Op) Shard() int { return op.shard }

// Acquires reports whether the operation asks for a new vote.
func (op *Op) Acquires() bool { return op.verb == verbAcquire }

// Claim is one vote on its keys, from the acquire to the release. All keys lie
// in one shard.
type Claim struct {
	Layout *Layout
	Keys   []string
	Vote   Vote
	Trail  Trail
	queued bool
}

// begin starts an operation's wire form. A lower-case verb lets the script try
// its shortcut.
func (c *Claim) begin(b []byte, verb byte, shortcut bool) []byte {
	if shortcut && len(c.Keys) == 1 {
		verb += 'a' - 'A'
	}
	return appendDigits(append(b, verb), int64(len(c.Keys)), 3)
}

func (c *Claim) op(verb byte, wire []byte) Op {
	return Op{verb: verb, shard: c.Layout.Shard(c.Keys[0]), keys: c.Keys, wire: string(wire), trail: &c.Trail}
}

func (c *Claim) bid(verb byte, mark int64, place []byte) Op {
	b := c.begin(make([]byte, 0, 256), verb, verb == verbAcquire)
	b = append(appendDigits(b, mark, timeWidth), place...)
	for _, key := range c.Keys {
		b = c.Layout.appendBucket(b, key)
	}
	return c.op(verb, c.Vote.AppendLine(b))
}

// Acquire asks for the vote, and raises the token mark to mark where it is
// granted. Where it is refused, the ticket is stored. The ticket may be nil.
func (c *Claim) Acquire(mark int64, ticket *Ticket) Op {
	c.queued = ticket != nil && ticket.Life > 0
	return c.bid(verbAcquire, mark, ticket.append(make([]byte, 0, ticketWidth)))
}

// Swap asks for the vote in exchange for another, where that one still stands.
func (c *Claim) Swap(old ID) Op {
	return c.bid(verbSwap, c.Vote.Token, append(old[:], noTicket[idWidth:]...))
}

// Raise lifts the token mark to the vote's token, where the vote still stands.
func (c *Claim) Raise() Op { return c.bid(verbRaise, c.Vote.Token, []byte(noTicket)) }

// Renew extends the vote by its TTL, or by atLeast if that is longer, and puts
// it back where it is absent.
func (c *Claim) Renew(atLeast time.Duration) Op {
	b := c.begin(make([]byte, 0, 256), verbRenew, atLeast <= c.Vote.TTL)
	return c.op(verbRenew, c.Vote.AppendLine(appendDigits(b, ceilMillis(atLeast), timeWidth)))
}

// Keep is a renewal that is sent even after the claim's release.
func (c *Claim) Keep(atLeast time.Duration) Op {
	op := c.Renew(atLeast)
	op.trail = nil
	return op
}

// Parting is what a release does besides taking the vote back.
type Parting struct {
	Remain time.Duration // the vote stands this much longer
	Drop   *Ticket       // leaves the queue
	Stale  bool          // Drop may be stored where this claim was never sent
	Store  *Ticket       // takes or keeps its place in the queue
}

// Release takes the vote back. No other operation of the claim is sent after this call.
func (c *Claim) Release(p Parting) Op {
	c.Trail.ended.Store(true)
	b := c.Vote.appendSeat(c.begin(make([]byte, 0, 256), verbRelease, p.Store == nil))
	tombstoneAt := len(b)
	b = strconv.AppendInt(append(b, "0 "...), ceilMillis(p.Remain), 10)
	for _, ticket := range [...]*Ticket{p.Drop, p.Store} {
		if b = append(b, ' '); ticket == nil {
			b = append(b, '-')
		} else {
			b = ticket.append(b)
		}
	}
	op := c.op(verbRelease, b)
	op.tombstoneAt, op.stores, op.drops = tombstoneAt, p.Store != nil, p.Drop != nil && p.Stale
	op.corrects = c.queued && p.Drop != nil || !c.queued && p.Store != nil
	return op
}

// Revoke makes the vote unrenewable.
func (c *Claim) Revoke() Op {
	op := c.op(verbRevoke, c.Vote.appendSeat(c.begin(nil, verbRevoke, false)))
	op.trail = nil
	return op
}

func ceilMillis(d time.Duration) int64 { return (max(d, 0) + time.Millisecond - 1).Milliseconds() }

// needless reports whether a release would change nothing on a master.
func (op *Op) needless(bit uint32) bool {
	if op.trail.mayHold(bit) || op.drops {
		return false
	}
	if op.trail.sent.Load()&bit == 0 {
		return !op.stores
	}
	return !op.corrects
}

// wireFor returns what is sent to a master. Only a release differs between them.
func (op *Op) wireFor(bit uint32) *string {
	if op.verb != verbRelease || !op.trail.mayStraggle(bit) {
		return &op.wire
	}
	return new(string(verbRelease) + op.wire[1:op.tombstoneAt] + "1" + op.wire[op.tombstoneAt+1:])
}

func ledgerOp(verb byte, shard int, args string) Op {
	return Op{verb: verb, shard: shard, wire: string(verb) + "000" + args}
}

// Probe asks for the state of a shard's ledger, and whether its server takes writes;
// see ParseProbe.
func Probe(shard int) Op { return ledgerOp(verbProbe, shard, "") }

// Diagnose is a Probe after which Reply.Server is up to date.
func Diagnose(shard int) Op {
	op := Probe(shard)
	op.reread = true
	return op
}

// Idle marks an operation as the heartbeat's, for which no connection is opened.
func Idle(op Op) Op {
	op.idle = true
	return op
}

// Inspect asks for a key's votes and waiters; see ParseRecord.
func Inspect(layout *Layout, key string) Op {
	return Op{verb: verbInspect, shard: layout.Shard(key), keys: []string{key}, wire: string(verbInspect) + "001"}
}

// List asks for one page of the keys that have a record; see ParsePage.
func List(shard int, cursor uint64) Op {
	return ledgerOp(verbList, shard, strconv.FormatUint(cursor, 10))
}

// Sweep removes what has expired from one page of the ledger; see ParseSweep.
func Sweep(shard int, cursor uint64) Op {
	return ledgerOp(verbSweep, shard, strconv.FormatUint(cursor, 10))
}

// Stamp starts or amends a quarantine, if the ledger is still as it was seen.
func Stamp(shard int, seen Ledger, terms QuarantineTerms) Op {
	unmoved := 0
	if terms.Unmoved {
		unmoved = 1
	}
	return ledgerOp(verbStamp, shard, fmt.Sprintf("%s %d %s %s %d", seen.Seal, terms.Length.Microseconds(), terms.wire(), terms.Basis, unmoved))
}

// Admit ends the quarantine that was seen, and puts a floor under all tokens.
func Admit(shard int, seen Ledger, floor int64) Op {
	return ledgerOp(verbAdmit, shard, fmt.Sprintf("%s %016d", seen.Seal, floor))
}

// SetLimits replaces the limits in a ledger that is its server's own.
func SetLimits(shard int, limits Limits) Op { return ledgerOp(verbLimits, shard, limits.wire()) }
