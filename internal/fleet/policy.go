package fleet

import (
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// policy says how a round's replies are counted, and how long it waits for them. Any
// round ends once all masters have answered, or its time is up.
type policy struct {
	// asVotes counts only replies that have no objection. Otherwise any master that
	// did what was asked says yes.
	asVotes bool
	// coversLists has a win cover every list of masters that is noted on the ledgers.
	coversLists bool
	enough      func(*Round, quorum.Tally) bool // asked after each answer
	// giveUp is asked every few milliseconds, with whether all open masters are silent.
	giveUp func(r *Round, t quorum.Tally, restSilent bool) bool
}

var (
	voting     = &policy{asVotes: true, coversLists: true, enough: wonOrRefused, giveUp: hopeless}
	surveying  = &policy{asVotes: true, coversLists: true, enough: never, giveUp: heardAllThatAnswer}
	telling    = &policy{asVotes: false, coversLists: true, enough: never, giveUp: heardAllThatAnswer}
	contacting = &policy{asVotes: false, enough: never, giveUp: introduced}
	releasing  = &policy{asVotes: false, enough: releaseDecided, giveUp: onlySilentLeft}
)

func never(*Round, quorum.Tally) bool { return false }

// wonOrRefused does not end a round at NoQuorum, because the remaining replies may still show that the cause is
// the configuration, and that a retry is of no use.
func wonOrRefused(r *Round, t quorum.Tally) bool {
	return t.Outcome() == quorum.Won || t.Outcome() == quorum.Refused && !r.patient
}

// hopeless gives up on silent masters unless the verdict hangs on them.
func hopeless(r *Round, t quorum.Tally, restSilent bool) bool {
	// A refused acquire loses nothing by starting over, and frees its votes for a rival.
	refused := r.op.Verb == ledger.VerbAcquire && t.Without(r.silent()).Outcome() == quorum.Refused
	if r.patient && !restSilent {
		refused = false
	}
	return refused || r.fleet.closing.Load() || t.Outcome() == quorum.NoQuorum && restSilent && !r.sawConfig.Load()
}

func heardAllThatAnswer(_ *Round, t quorum.Tally, restSilent bool) bool {
	return t.Outcome() == quorum.Won && restSilent
}

func onlySilentLeft(_ *Round, _ quorum.Tally, restSilent bool) bool { return restSilent }

// introduced ends a client's first contact. That lingers for a moment after the majority, so that a server
// under two addresses shows before the first vote. If a ledger has no list of masters on record, it waits for
// all that are answering, since one of them may know of a list that rules this client's out.
func introduced(r *Round, t quorum.Tally, restSilent bool) bool {
	switch {
	case r.fleet.closing.Load():
		return true
	case t.Outcome() == quorum.Won:
		return restSilent || !r.unlisted.Load()
	}
	return t.Outcome() != quorum.Pending && restSilent && !r.sawConfig.Load()
}

// releaseDecided goes on waiting while the open masters could still show that a majority lacked the vote. The
// holder must be told of that, because it may not have been alone.
func releaseDecided(r *Round, t quorum.Tally) bool {
	absent, majority := r.Absent(), r.fleet.Majority()
	mayShowAbsence := absent.Len() < majority && (absent|t.Open()).Len() >= majority
	return t.Outcome() != quorum.Pending && !mayShowAbsence && r.awaited&t.Open() == 0
}
