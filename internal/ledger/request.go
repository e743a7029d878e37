package ledger

import (
	"fmt"
	"strconv"
)

// Verb says what a request does; see the Lua for each.
type Verb byte

// The verbs.
const (
	VerbAcquire Verb = 'A'
	VerbSwap    Verb = 'S'
	VerbRaise   Verb = 'T'
	VerbRenew   Verb = 'N'
	VerbRelease Verb = 'R'
	VerbRevoke  Verb = 'V'
	VerbProbe   Verb = 'P'
	VerbInspect Verb = 'I'
	VerbList    Verb = 'L'
	VerbSweep   Verb = 'W'
	VerbStamp   Verb = 'Q'
	VerbAdmit   Verb = 'E'
	VerbLimits  Verb = 'M'
)

// Request is one thing asked of one shard's ledger. The same value goes to every master.
type Request struct {
	Verb Verb
	// Of a release:
	stores, drops bool // it has a ticket to store, or to drop, wherever the vote is
	corrects      bool // where the acquire was refused, it left the tickets otherwise than is wanted now

	Shard int
	Keys  []string
	wire  string
	sends *sends // of its claim, if it can create or remove the vote
}

func ledgerRequest(verb Verb, shard int, arguments string) Request {
	return Request{Verb: verb, Shard: shard, wire: string(verb) + "000" + arguments}
}

// Probe asks for the state of a shard's ledger, and whether its server takes writes;
// see ParseProbe.
func Probe(shard int) Request { return ledgerRequest(VerbProbe, shard, "") }

// Inspect asks for a key's votes and waiters; see ParseRecord.
func Inspect(layout *Layout, key string) Request {
	return Request{Verb: VerbInspect, Shard: layout.Shard(key), Keys: []string{key}, wire: string(VerbInspect) + "001"}
}

// List asks for one page of the keys that have a record; see ParsePage.
func List(shard int, cursor uint64) Request {
	return ledgerRequest(VerbList, shard, strconv.FormatUint(cursor, 10))
}

// Sweep removes what has expired from one page of the ledger; see ParsePage.
func Sweep(shard int, cursor uint64) Request {
	return ledgerRequest(VerbSweep, shard, strconv.FormatUint(cursor, 10))
}

// Stamp starts or amends a quarantine, if the ledger is still as it was seen.
func Stamp(shard int, seen State, terms QuarantineTerms) Request {
	unmoved := 0
	if terms.Unmoved {
		unmoved = 1
	}
	arguments := fmt.Sprintf("%s %d %s %s %d", seen.Version, terms.Length.Microseconds(), terms.wire(), terms.Basis, unmoved)
	return ledgerRequest(VerbStamp, shard, arguments)
}

// Admit ends the quarantine that was seen, and puts a floor under all tokens.
func Admit(shard int, seen State, floor int64) Request {
	return ledgerRequest(VerbAdmit, shard, fmt.Sprintf("%s %016d", seen.Version, floor))
}

// SetLimits replaces the limits in a ledger that is its server's own.
func SetLimits(shard int, limits Limits) Request {
	return ledgerRequest(VerbLimits, shard, limits.wire())
}
