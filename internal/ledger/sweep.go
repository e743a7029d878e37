package ledger

import (
	"strconv"
	"time"
)

// SweepEvery is the pause between two pages of a ledger's sweep, which all clients share. A client
// that has found much to remove goes on without it.
const SweepEvery = 400 * time.Millisecond

// Sweep removes what has expired from the ledger's next page, unless a client has just swept.
// One that has found much to remove goes on, and then sweeps in any case. See ParseSweep.
func Sweep(shard int, goesOn bool) Request {
	return ledgerRequest(VerbSweep, shard, strconv.Itoa(digit(goesOn)))
}

// ParseSweep returns how many fields a sweep has removed, and whether it has ended a pass over the ledger.
func ParseSweep(text string) (removed int, ended bool) {
	cursor, items := ParsePage(text)
	if len(items) == 0 {
		return 0, false
	}
	removed, _ = strconv.Atoi(items[0]) // it only sets the pace
	return removed, cursor == 0
}
