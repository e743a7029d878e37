package torture

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// plannedMaxTTL leaves time for a proof, and for a reclaim beside replicas. A quarantine
// is longer. So a lease that stands when its ledger is admitted again shows one of the two.
const plannedMaxTTL = 10 * time.Second

func (r *run) outlast(ctx context.Context, client int, tag string, work func() error) error {
	c := r.seats[client].Load()
	want := exclusive(tag+"kept", redlock.TTL(plannedMaxTTL), redlock.WaitAtMost(rig.Patience))
	kept := r.take(ctx, c, c.Lock, want)
	if kept == nil {
		return fmt.Errorf("%s cannot lock", c.name)
	}
	defer r.unlock(ctx, kept)
	if err := work(); err != nil {
		return err
	}
	return kept.Err()
}

// awaitAdmitted waits until a server's ledger is its own, and votes.
func awaitAdmitted(ctx context.Context, server testbed.Node, key string) error {
	runID, err := testbed.Info(ctx, server, "server", "run_id")
	if err != nil {
		return err
	}
	return testbed.Await(ctx, func() error {
		fields, err := server.Admin().HGetAll(ctx, key).Result()
		admitted := strings.HasPrefix(fields[ledger.Namespace+"marker"], runID) && fields[ledger.Namespace+"quarantine"] == ""
		if err == nil && !admitted {
			err = fmt.Errorf("%s is not admitted", server.Addr())
		}
		return err
	})
}

// plannedGroup is a Sentinel group or a Cluster that fails over only when it is told to.
type plannedGroup struct {
	topology
	group  group
	layout ledger.Layout
}

func startPlannedSentinelGroup(t *testing.T) topology {
	w := newWatched(t, plannedMaxTTL)
	return plannedGroup{w, w.group, ledger.Layout{}}
}

func startPlannedCluster(t *testing.T) topology {
	c := newSharded(t, plannedMaxTTL)
	return plannedGroup{c, c.group, clusterLayout}
}

func (p plannedGroup) faults() []fault {
	failover := p.maintenance("planned failover", p.group.Failover)
	flush := p.maintenance("flush", func(ctx context.Context, master *testbed.Member) error { return testbed.Flush(ctx, master) })
	return []fault{failover, failover, failover, flush}
}

func (p plannedGroup) maintenance(name string, work func(context.Context, *testbed.Member) error) fault {
	return fault{name, func(ctx context.Context, s strike) error {
		tag := pick(s.dice, tags...)
		master, err := p.group.Owner(ctx, tag)
		if err != nil {
			return err
		}
		return s.outlast(ctx, tag, func() error {
			s.aim()
			if err := work(ctx, master); err != nil {
				return err
			}
			return p.awaitOwnerAdmitted(ctx, tag)
		})
	}}
}

func (p plannedGroup) awaitOwnerAdmitted(ctx context.Context, tag string) error {
	if err := p.group.AwaitSettled(ctx); err != nil {
		return err
	}
	owner, err := p.group.Owner(ctx, tag)
	if err != nil {
		return err
	}
	return awaitAdmitted(ctx, owner, p.layout.Ledger(p.layout.Shard(tag)))
}
