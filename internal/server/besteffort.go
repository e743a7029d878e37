package server

import (
	"fmt"

	"github.com/quorate/quorate/internal/safety"
)

// A best-effort lane reads no INFO, makes no look-up, and minds no step of a clock. To it
// the script shows every ledger as admitted. So objection finds nothing against a grant, and
// no quarantine is ever due.

// BestEffortAdvice ends the refusal of a server or client that cannot give a strict vote.
const BestEffortAdvice = "or ask for best effort (WithBestEffort, or --best-effort), " +
	"at the price of two holders after a restart or failover"

// greet stands in for reading an identity. It connects, and shows that the server runs scripts.
func (l *Lane) greet() (*safety.Identity, error) {
	pipe := l.client.Pipeline()
	pipe.Eval(l.ctx, "return 1", nil)
	_, _, err := l.call(pipe)
	switch {
	case IsReply(err):
		return nil, Explain(err)
	case err != nil:
		return nil, err
	}
	// Each master must seem to be a server of its own.
	return &safety.Identity{RunID: fmt.Sprint("unread-", l.shared.Index+1), Unread: true}, nil
}
