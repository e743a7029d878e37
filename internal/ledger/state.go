package ledger

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Standing says whether a ledger may vote.
type Standing string

// The standings.
const (
	Unstamped   Standing = "unstamped"   // no marker, or another incarnation's: needs a stamp
	Quarantined Standing = "quarantined" // stamped: needs time, and then an admission
	Admitted    Standing = "admitted"
	Retired     Standing = "retired" // its votes went to an heir; needs a stamp, once no time is Left
)

// Limits are a deployment's bounds on leases. TTLCap is below MaxTTL only while
// MaxTTL is being changed.
type Limits struct {
	MaxTTL time.Duration // no lease is valid for longer; a client with less gets no new one
	TTLCap time.Duration // no grant or renewal from now on is valid for longer
}

func (l Limits) wire() string { return fmt.Sprint(l.MaxTTL.Milliseconds(), l.TTLCap.Milliseconds()) }

// Basis is where a ledger's limits come from.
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
	// Stranger says that Length includes the time in which a host name may lead to another deployment.
	Stranger bool
}

// strangerFlag stores Stranger in a stamp. The last release wrote 1 in that place, for something else.
const strangerFlag = 2

// State is that of one ledger on one master.
type State struct {
	Standing Standing
	QuarantineTerms
	Left time.Duration // of the quarantine
	Top  int64         // no token mark is above it
	// OtherList is the size of a list of masters that rules this client's out, or 0.
	OtherList int
	// Notes is empty if the ledger has just the note that the client sent, unless a probe has read it.
	Notes   Notes
	Listed  bool   // it has the size and the note of any list
	Version string // changes with every stamp and admission
	// Replaced is the marker that the stamp found on an admitted ledger, or else "-".
	Replaced       string
	ReplacedMaxTTL time.Duration // of that ledger
}

// ProofTime is how long after its stamp a renewal leaves a quarantine open to a proof.
const ProofTime = 4 * time.Second

// MayBeProven reports whether the stamp leaves room for a proof to end the quarantine.
func (s State) MayBeProven() bool { return s.Replaced != none }

// ParseOutputState reads an Output's State, for a client with this MaxTTL.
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
