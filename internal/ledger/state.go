package ledger

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Standing says whether a ledger may vote. A server changes nothing by itself, so clients move a
// ledger from one standing to the next. Any client may take any step, which is why short-lived clients
// need no background work.
//
//   - A ledger is Unstamped when it is new, and after a restart, flush, eviction, promotion or slot
//     migration. It also is if its quarantine starts in the future, as after a clock was set back.
//   - A client then stamps it: it writes the server's marker, and starts a quarantine. The ledger is
//     now Quarantined. Later stamps may lengthen the wait or mend the limits.
//   - A client admits it when the time is over, or when a proof has shown that it lacks no vote, and
//     gives it a floor for tokens. Only an Admitted ledger grants new leases.
//   - An Admitted ledger is Quarantined again if its replicas return after a break, since one of
//     them may have been the primary meanwhile.
//   - Under Sentinel it is Retired when a client names the primary that has replaced it, its heir.
//     If it is the master after all, once every client would know the heir, it is stamped anew.
type Standing string

// The standings.
const (
	Unstamped   Standing = "unstamped"   // it has no marker, or that of another process
	Quarantined Standing = "quarantined" // it waits until any vote that it has lost has run out
	Admitted    Standing = "admitted"
	Retired     Standing = "retired" // its votes went to an heir
)

// Limits are a deployment's bounds on leases. TTLCap is below MaxTTL only while
// MaxTTL is being changed.
type Limits struct {
	MaxTTL time.Duration // no lease is valid for longer; a client with less gets no new one
	TTLCap time.Duration // no grant or renewal from now on is valid for longer
}

func (l Limits) wire() string { return fmt.Sprint(l.MaxTTL.Milliseconds(), l.TTLCap.Milliseconds()) }

// Basis says where a ledger's limits come from. A ledger that has lost its data has lost its limits
// too, so the client that stamps it supplies the best that it knows, and better ones may replace
// those.
type Basis string

// The bases, from the weakest.
const (
	Guessed    Basis = "guessed"    // from a client's settings, or a stale ledger
	Remembered Basis = "remembered" // a client saw them on an admitted ledger
	Set        Basis = "set"        // by SetLimits, or copied from an admitted ledger
)

// QuarantineTerms are what a stamp writes.
type QuarantineTerms struct {
	Length time.Duration
	Limits // zero if none are stored
	Basis  Basis
	// Stranger says that the server is unfamiliar and behind a host name. Clients whose DNS is late
	// may still be locking on another server, and Length includes the time for them to catch up.
	Stranger bool
}

// strangerFlag is how a stamp stores Stranger. It is not 1, because older clients write 1 in that
// place with another meaning.
const strangerFlag = 2

// State is that of one ledger on one master.
type State struct {
	Standing Standing
	QuarantineTerms
	Left time.Duration // of the quarantine
	Top  int64         // no token mark is above it
	// OtherList is 0, unless a list of masters is in use whose size is too far from that of this
	// client's list. It is then that size, and the ledger grants this client nothing.
	OtherList int
	// Notes is empty if the ledger has just the note that the client sent, unless a probe has read it.
	Notes   Notes
	Listed  bool   // it has the size and the note of any list
	Version string // changes with every stamp and admission
	// Replaced is the marker of the admitted ledger that the stamp found in place, as on a promoted
	// replica. It is "-" if there was none, or if a proof is no longer allowed.
	Replaced       string
	ReplacedMaxTTL time.Duration // of that ledger
}

// ProofTime is how long after a stamp the holders' renewals leave room for a proof. The first renewal
// after that rules any proof out; see closeStamp in lua/verbs.lua.
const ProofTime = 4 * time.Second

// MayBeProven reports whether the stamp leaves room for a proof to end the quarantine.
func (s State) MayBeProven() bool { return s.Replaced != none }

// ParseOutputState reads an Output's State. The script leaves that empty in the usual case, which is
// an admitted ledger whose limits are the client's own MaxTTL.
func ParseOutputState(text string, maxTTL time.Duration) (State, error) {
	if text == "" {
		return State{Standing: Admitted, Listed: true, QuarantineTerms: QuarantineTerms{Limits: Limits{maxTTL, maxTTL}, Basis: Set}}, nil
	}
	return ParseState(text)
}

// ParseState reads what describe in the Lua returns.
func ParseState(text string) (State, error) {
	text, notes, _ := strings.Cut(text, "\n")
	s := State{Notes: Notes(notes)}
	var left, length, maxTTL, ttlCap, stranger, replacedMaxTTL int64
	_, err := fmt.Sscan(text, &s.Standing, &left, &length, &maxTTL, &ttlCap, &s.Top, &s.OtherList, &s.Version, &s.Basis, &stranger,
		&s.Replaced, &replacedMaxTTL)
	if err != nil {
		return State{}, ErrMalformed
	}
	s.Left, s.Length = time.Duration(left)*time.Microsecond, time.Duration(length)*time.Microsecond
	s.MaxTTL, s.TTLCap = time.Duration(maxTTL)*time.Millisecond, time.Duration(ttlCap)*time.Millisecond
	s.ReplacedMaxTTL = time.Duration(replacedMaxTTL) * time.Millisecond
	s.Listed, s.OtherList, s.Stranger = s.OtherList >= 0 && s.Notes != NoNotes, max(s.OtherList, 0), stranger == strangerFlag
	return s, nil
}

// Probed is the answer to Probe.
type Probed struct {
	State
	Denied  []string // commands
	Refusal string   // the server's reply to a write, if that was an error
	Time    int64    // the server's, in microseconds
}

// ParseProbe reads the answer to Probe.
func ParseProbe(text string) (Probed, error) {
	parts := splitSized(text)
	if len(parts) != 5 {
		return Probed{}, ErrMalformed
	}
	state, err := ParseState(parts[0])
	if err != nil {
		return Probed{}, err
	}
	state.Notes = Notes(parts[3])
	now, err := strconv.ParseInt(parts[4], 10, 64)
	if err != nil {
		return Probed{}, ErrMalformed
	}
	return Probed{state, strings.Fields(parts[1]), parts[2], now}, nil
}
