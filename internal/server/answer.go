package server

import (
	"errors"
	"time"

	"github.com/quorate/quorate/internal/ledger"
)

// answer delivers the replies of one script, unless it returns an error.
func (l *Lane) answer(ops []*Op, values []string, id *Identity, sent, received time.Time) error {
	s := l.shared
	output, err := ledger.ParseOutput(values, len(ops))
	if err != nil {
		return err
	}
	for i, op := range ops {
		if op.Verb == ledger.VerbProbe {
			l.refusal = unwritable(output.Result(i).Text)
		}
	}
	view, err := l.viewOf(id, output, sent, received)
	if err != nil {
		return err
	}
	for i, op := range ops {
		if op.Verb == ledger.VerbRelease && view.Standing == ledger.Retired {
			l.keepForHeir(op)
			continue
		}
		reply := Reply{Result: output.Result(i), View: view}
		reply.Err = view.objection(s.Config, op, reply.Result)
		if op.Verb == ledger.VerbRelease {
			// A quarantine, or an earlier copy of the release, would explain it.
			reply.Absent = reply.Absent && view.Standing == ledger.Admitted && !op.Repeated(s.Index)
		}
		op.Answered(s.Index, op.Verb == ledger.VerbAcquire && reply.Status != ledger.Done)
		s.Deliver(op, reply)
	}
	return nil
}

// keepForHeir leaves a release unconfirmed, as a retired ledger's heir may have the vote.
func (l *Lane) keepForHeir(release *Op) {
	release.Unanswered(l.shared.Index)
	kept := l.repeatIfOwed(release)
	if !kept {
		l.shared.Deliver(release, Reply{Err: ErrDeposed})
	}
}

// viewOf gathers what the lane knows as a script's output comes in.
func (l *Lane) viewOf(id *Identity, output ledger.Output, sent, received time.Time) (*View, error) {
	s := l.shared
	view := View{Server: id, lookUp: l.lookUps.last.Load(), lookUpFailure: orNil(l.lookUps.failure.Load()), refusal: l.refusal}
	view.lookUpOld = view.lookUp.olderThan(confirmedFor, received)
	view.distrust = l.checkClock(time.Duration(output.Time)*time.Microsecond, sent, received)
	var err error
	view.State, err = ledger.ParseOutputState(output.State, s.MaxTTL)
	if err != nil {
		return nil, err
	}
	if view.Standing != ledger.Admitted {
		view.takeover, view.forgetting = s.takeover(id, view.lookUp), l.forgettingOf(id, view.State, received)
		view.Predecessor = l.predecessorOf(view, received)
	}
	// A busy lane sees the same again and again, and allocates nothing.
	changed := l.view == nil || *l.view != view
	if changed {
		l.view = new(view)
	}
	l.lastReply.store(l.view, l.trust.clock)
	l.heardAt.Store(int64(Monotonic(received)))
	switch deposed := view.mayBeDeposed(); {
	case errors.Is(deposed, errNotFinal):
		l.lookUps.needsFinal.Store(true)
	case view.Standing == ledger.Retired:
		l.startLookUp(id, false)
	case changed && view.Standing == ledger.Admitted && view.distrust == nil && (deposed == nil || errors.Is(deposed, errLapsed)):
		if id.Marker() == l.LastMet().Marker() { // a batch in flight may be of the last server
			l.admitted.Store(id)
		}
		s.lastAdmitted.Store(l.view)
		s.sightings.note(l)
	}
	return l.view, nil
}

func orNil(err *error) error {
	if err == nil {
		return nil
	}
	return *err
}
