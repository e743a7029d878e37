package server

import (
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// answer judges the replies of one script and delivers them. If it returns an error, it has delivered none.
func (l *Lane) answer(ops []*Op, values []string, id *safety.Identity, sent, received time.Time) error {
	s := l.shared
	output, err := ledger.ParseOutput(values, len(ops))
	if err != nil {
		return err
	}
	for i, op := range ops {
		if op.Verb == ledger.VerbProbe {
			l.witness.refusal = unwritable(output.Result(i).Text)
		}
	}
	view, err := l.witness.hear(id, output, l.lookUps.outcome(), sent, received)
	if err != nil {
		return err
	}
	l.lookUps.react(view, ops)
	for i, op := range ops {
		if op.Verb == ledger.VerbRelease && view.Standing == ledger.Retired {
			l.keepForHeir(op)
			continue
		}
		reply := Reply{Result: output.Result(i), View: view}
		reply.Err = view.Objection(&s.Settings, op.question(), reply.Result)
		if op.Verb == ledger.VerbRelease {
			// A release that finds its vote gone tells the holder that it may not have been alone. That is not
			// so if the ledger has lost its data, or an earlier copy of the release may have removed the vote.
			reply.Absent = reply.Absent && view.Standing == ledger.Admitted && !op.Repeated(s.Index)
		}
		op.Answered(s.Index, op.Verb == ledger.VerbAcquire && reply.Status != ledger.Done)
		s.Deliver(op, reply)
	}
	return nil
}

// keepForHeir has a release repeated that a retired ledger has answered. The vote may have been copied to the
// heir, where it would block the name until it expires.
func (l *Lane) keepForHeir(release *Op) {
	release.Unanswered(l.shared.Index)
	kept := l.repeatIfOwed(release)
	if !kept {
		l.shared.Deliver(release, Reply{Err: safety.ErrDeposed})
	}
}

func orNil(err *error) error {
	if err == nil {
		return nil
	}
	return *err
}
