package acquire

import "github.com/quorate/quorate/internal/fleet"

// Verdict is the kind of a failure. Package redlock has an error for each.
type Verdict uint8

// The verdicts.
const (
	NoQuorum Verdict = iota
	Held
	Misconfigured
	Lost
)

// Failure is why an attempt or a call has given no lease. It is not changed once a line has it.
type Failure struct {
	Verdict Verdict
	Detail  string       // may be empty
	Round   *fleet.Round // may be nil
	Cause   error        // behind Detail, if the fault is in the list of masters and not in one of them
	Holder  Lease        // if the holder is of this client, and no master was asked

	// undecided is set on a Held whose round showed only split votes, so that perhaps nobody has won.
	// A call goes on after it as after any refusal, but final turns it into NoQuorum. A caller that is
	// told Held may skip its work as another's, and here nobody may be doing that work.
	undecided bool
}

// RoundFailure returns the verdict on a round that was neither won nor refused.
func RoundFailure(round *fleet.Round) *Failure {
	f := &Failure{Verdict: NoQuorum, Round: round}
	if round.Misconfigured() {
		f.Verdict = Misconfigured
	}
	if round.NeedsOtherList() {
		f.Detail = "another list of masters is or was lately in use, and a lock needs a majority of that list too"
	}
	return f
}

// BadList returns a failure if the client's list of masters is unsafe to count on, as when two of its
// addresses lead to one server. Otherwise it returns nil.
func BadList(f *fleet.Fleet) *Failure {
	if err := f.BadList(); err != nil {
		return &Failure{Verdict: Misconfigured, Detail: err.Error(), Cause: err}
	}
	return nil
}

func (f *Failure) quarantineDue() bool { return f.Round != nil && f.Round.QuarantineDue() }

// final returns what to tell a caller that gives up after this failure. The receiver is nil if no
// attempt has ended yet.
func (f *Failure) final() *Failure {
	switch {
	case f == nil:
		return &Failure{Verdict: NoQuorum}
	case f.undecided:
		return &Failure{Verdict: NoQuorum, Round: f.Round, Detail: "the votes were split between callers, and none had won"}
	}
	return f
}
