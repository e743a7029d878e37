package server

import (
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/safety"
)

// A best-effort lane reads no INFO, makes no look-up, and minds no step of a clock. To it the script shows
// every ledger as admitted. So View.Objection finds nothing against a grant, and no quarantine is ever due.
//
// It never stamps, admits or proves a ledger, and stores neither limits nor its list of masters. A strict
// client therefore finds the ledger's standing as it was.

// BestEffortAdvice ends the refusal of a server or client that cannot give a strict vote.
const BestEffortAdvice = "or ask for best effort (WithBestEffort, or --best-effort), " +
	"at the price of two holders after a restart or failover"

// greet stands in for reading an identity. It connects, and shows that the server runs scripts.
// The script names a key, since a proxy that routes by key refuses one that has none.
func (l *Lane) greet() (*safety.Identity, error) {
	layout := &l.shared.Layout
	pipe := l.client.Pipeline()
	_ = pipe.Process(l.ctx, redis.NewCmd(l.ctx, "eval", "return 1", 1, layout.Ledger(0))) // only queues
	_, _, err := l.call(pipe)
	switch {
	case layout.Cluster && concernsOneSlot(err):
		// The node may well serve other slots.
	case err != nil:
		return nil, l.explainGreeting(err)
	}
	// A round counts each run id once, so each master must seem to be a server of its own.
	return &safety.Identity{RunID: fmt.Sprint("unread-", l.shared.Index+1), Unread: true}, nil
}

func concernsOneSlot(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, migrating := redis.IsAskError(err)
	return moved || migrating || redis.IsClusterDownError(err)
}

// explainGreeting gives the advice on a wrong kind of server that a strict lane takes from INFO.
func (l *Lane) explainGreeting(err error) error {
	if _, moved := redis.IsMovedError(err); moved {
		return errClusterNode
	}
	explained := explainReply(err)
	if faults.CauseOf(explained) == faults.CauseScripts && l.isSentinel() {
		return errSentinel
	}
	return explained
}

func (l *Lane) isSentinel() bool {
	pipe := l.client.Pipeline()
	role := pipe.Do(l.ctx, "role")
	_, _, _ = l.call(pipe) // a server that does not tell is taken for no Sentinel
	answer, _ := role.Slice()
	return len(answer) > 0 && answer[0] == "sentinel"
}
