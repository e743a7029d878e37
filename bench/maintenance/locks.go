package main

import (
	"context"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/redlock"
)

const redsyncExpiry = 8 * time.Second // its default

// lockKind is a column of the table. Its library's holds must be Watched.
type lockKind struct {
	locks.Library
	onEtcd bool
	// configured is the library for a site that states a lag or has a host name. It is nil if
	// the library minds neither.
	configured func(set *site) locks.Library
	// awaitVote waits until a restarted server, which answers already, counts again.
	awaitVote func(ctx context.Context, addrs []string, restarted int) error
}

func (k lockKind) String() string { return k.Name }

var (
	quorate   = lockKind{Library: locks.Quorate, configured: quorateFor, awaitVote: awaitQuorateVote}
	redsync   = lockKind{Library: locks.RedsyncRenewing(redsyncExpiry), awaitVote: votesAtOnce}
	etcd      = lockKind{Library: locks.Etcd(locks.TTL), awaitVote: votesAtOnce, onEtcd: true}
	lockKinds = []lockKind{quorate, redsync, etcd}
)

func quorateFor(set *site) locks.Library {
	switch {
	case set.hostName:
		return locks.QuorateByHostName
	case set.lag > 0:
		return locks.QuorateStating(set.lag)
	}
	return locks.Quorate
}

func votesAtOnce(context.Context, []string, int) error { return nil }

// awaitQuorateVote is what an operator's readiness check does.
func awaitQuorateVote(ctx context.Context, addrs []string, restarted int) error {
	client, err := locks.Dial(ctx, addrs)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Ready(ctx); err != nil {
		return err
	}
	for {
		status, err := client.Status(ctx) // fails once ctx has ended
		if err != nil {
			return err
		}
		if status.Masters[restarted].State == redlock.Voting {
			return nil
		}
		server.Sleep(ctx, pollInterval)
	}
}
