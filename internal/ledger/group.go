package ledger

import (
	"cmp"
	"fmt"
	"time"
)

// Group is a ledger's record of a primary and its replicas. Replication brings the record to each
// replica, so one that is promoted knows how many servers there were. A roll call is a write to the
// primary, followed by a WAIT that counts the replicas which have it. Package safety has the rules.
type Group struct {
	Size int           // one more than the most replicas that ever answered together
	Lag  time.Duration // the largest that any client has stated
	// Edition counts how often an operator has lowered Size and Lag. Clients remember both, and would
	// raise them again, so a client drops what it remembers of an earlier edition.
	Edition int

	// The rest describes the server on which a roll call last passed.
	Marker      string // empty if there was none
	Attachments int64  // how often a replica had attached to it
	Member      bool   // it was a replica in this group before it became the primary
	Alone       bool   // it is what is left of a pair, and needs no replica to answer
}

// groupFormat is how a Group is stored: Size, Lag in ms, Edition, Attachments, Member and Alone as 0
// or 1, and Marker or a dash. A lone server with no lag stores no record.
const groupFormat = "%d,%d,%d,%d,%d,%d,%s"

// none stands in a request or a field for a value that is absent.
const none = "-"

func (g Group) encode() string {
	if g == (Group{}) {
		return none
	}
	return fmt.Sprintf(groupFormat, g.Size, g.Lag.Milliseconds(), g.Edition, g.Attachments, digit(g.Member), digit(g.Alone), cmp.Or(g.Marker, none))
}

// ParseGroup reads the first of the GroupFields, or the answer to ReadGroup or StoreGroup. A
// ledger that has no record gives the zero value.
func ParseGroup(text string) (Group, error) {
	if text == "" || text == none {
		return Group{}, nil
	}
	var g Group
	var lagMillis int64
	var member, alone int
	_, err := fmt.Sscanf(text, groupFormat, &g.Size, &lagMillis, &g.Edition, &g.Attachments, &member, &alone, &g.Marker)
	if err != nil {
		return Group{}, ErrMalformed
	}
	g.Lag, g.Member, g.Alone = time.Duration(lagMillis)*time.Millisecond, member == 1, alone == 1
	if g.Marker == none {
		g.Marker = ""
	}
	return g, nil
}

// GroupShard returns the shard whose ledger has the record.
func (l Layout) GroupShard() int { return l.Shards()[0] }

// GroupFields returns the key of that ledger, the field of the record, and the field of the
// time at which the last passed roll call began.
func (l Layout) GroupFields() (key, group, called string) {
	return l.Ledger(l.GroupShard()), Namespace + "servers", Namespace + "called"
}

// RollEvent is what a write of the record says of a roll call; see lua/roll.lua.
type RollEvent string

// The events.
const (
	RollUndecided RollEvent = "undecided" // none has passed; this is the write that WAIT asks about
	RollFirst     RollEvent = "first"     // it has passed, and is this server's first on record
	RollPassed    RollEvent = "passed"
	RollBreak     RollEvent = "break" // it has passed, but only by replicas that were away meanwhile
)

// GroupChange replaces the record, if that is still From.
type GroupChange struct {
	From, To Group
	Event    RollEvent
	Began    int64 // when the roll call did, in microseconds by the server's clock
	// Window is how long after a roll call no other server can have counted a vote.
	Window time.Duration
}

// StoreGroup makes a change. It answers with the record, or is Gone if that was another.
func StoreGroup(layout *Layout, c GroupChange) Request {
	arguments := fmt.Sprintf("%s %s %s %016d %d", c.From.encode(), c.To.encode(), c.Event, c.Began, c.Window.Microseconds())
	return ledgerRequest(VerbGroup, layout.GroupShard(), arguments)
}

// ReadGroup asks for the record.
func ReadGroup(layout *Layout) Request { return ledgerRequest(VerbGroup, layout.GroupShard(), "") }
