package ledger

import (
	"fmt"
	"strconv"
	"time"
)

// Request is one thing asked of one shard's ledger. The same value goes to every master.
type Request struct {
	Verb   Verb
	offers bool // it is an acquire whose vote may be granted after a refusal
	listed bool // it works on a name's lists, and so costs more; see Weight
	// Of a release:
	stores, drops bool // it has a ticket to store or to drop, even on masters that were never asked
	corrects      bool // it drops a ticket that the acquire stored, or stores one that it did not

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

// Inspect asks for the first page of a key's votes and waiters; see Record.AddPage.
func Inspect(layout *Layout, key string, reading Reading) Request {
	return InspectPage(layout, key, string(reading))
}

// InspectPage asks for the page that a Record has as its Next.
func InspectPage(layout *Layout, key, page string) Request {
	return Request{Verb: VerbInspect, Shard: layout.Shard(key), Keys: []string{key}, wire: string(VerbInspect) + "001" + page}
}

// Announce has a key published on the WatchChannel.
func Announce(layout *Layout, key string) Request {
	return Request{Verb: VerbAnnounce, Shard: layout.Shard(key), Keys: []string{key}, wire: string(VerbAnnounce) + "001"}
}

// List asks for one page of the keys that have a record; see ParsePage.
func List(shard int, cursor uint64) Request {
	return ledgerRequest(VerbList, shard, strconv.FormatUint(cursor, 10))
}

// Stamp starts a quarantine, or amends the one that runs, if the ledger is still as it was seen. It
// writes the server's marker, the length of the quarantine and the limits. If another list of masters
// ruled this client out, it also replaces the notes.
func Stamp(shard int, seen State, terms QuarantineTerms) Request {
	arguments := fmt.Sprintf("%s %d %s %s %d", seen.Version, terms.Length.Microseconds(), terms.wire(), terms.Basis, strangerFlag*digit(terms.Stranger))
	return ledgerRequest(VerbStamp, shard, fmt.Sprint(arguments, " ", digit(seen.OtherList > 0)))
}

// RestartQuarantine has a ledger wait its MaxTTL and a window from now on, whatever its standing.
func RestartQuarantine(shard int, window time.Duration) Request {
	return ledgerRequest(VerbRestart, shard, strconv.FormatInt(window.Microseconds(), 10))
}

// Shorten takes the extra wait of an unfamiliar server off the quarantine that was seen; see
// QuarantineTerms.Stranger.
func Shorten(shard int, seen State, by time.Duration) Request {
	return ledgerRequest(VerbShorten, shard, fmt.Sprintf("%s %d", seen.Version, by.Microseconds()))
}

// Admit ends the quarantine that was seen, if its time is over. The ledger may have forgotten tokens,
// so it is given a floor, which all its later tokens must be above.
func Admit(shard int, seen State, floor int64) Request {
	return ledgerRequest(VerbAdmit, shard, fmt.Sprintf("%s %016d 0", seen.Version, floor))
}

// AdmitProven is Admit before the time is over, for a ledger that is proven to lack no vote.
func AdmitProven(shard int, seen State, floor int64) Request {
	return ledgerRequest(VerbAdmit, shard, fmt.Sprintf("%s %016d 1", seen.Version, floor))
}

// leastRetirement is how long a retired ledger keeps out clients that know only quarantines.
const leastRetirement = time.Minute

// Retire stops an old primary's ledger from voting, so that its votes can be copied to the new
// primary, the heir, with none added meanwhile. The heir is named by its marker. Retiring again for
// the same heir succeeds, and for another is Gone. After wait, the ledger may be stamped anew. See
// ParseState for the answer.
func Retire(shard int, heir string, wait time.Duration) Request {
	return ledgerRequest(VerbRetire, shard, fmt.Sprintf("%s %d %d", heir, wait.Microseconds(), max(wait, leastRetirement).Microseconds()))
}

// ClaimCopy asks to be the one client that copies a predecessor's votes for the next second.
// It is Blocked while another is.
func ClaimCopy(shard int) Request { return ledgerRequest(VerbCopy, shard, "") }

// Inherit copies an old primary's vote to its heir, where it then stands for at least its Left. It
// does nothing if the ledger is no longer as it was seen, or the vote has been released there. With no
// Left it removes the vote.
func Inherit(layout *Layout, key string, seen State, vote StoredVote) Request {
	wire := fmt.Sprintf("%c001%016d%d%s %s", VerbInherit, ceilMillis(vote.Left), digit(vote.Revoked), seen.Version, vote.Encode())
	return Request{Verb: VerbInherit, Shard: layout.Shard(key), Keys: []string{key}, wire: wire}
}

func digit(flag bool) int {
	if flag {
		return 1
	}
	return 0
}

// SetLimits replaces the limits in a ledger that is its server's own.
func SetLimits(shard int, limits Limits) Request {
	return ledgerRequest(VerbLimits, shard, limits.wire())
}
