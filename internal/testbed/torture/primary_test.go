package torture

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
)

// primary is the topology of one address, behind which an operator swaps a master and
// its replica. The site's spare is that replica.
type primary struct{ independent }

func startPrimary(t *testing.T) topology {
	sites := startSites(t, 1)
	require.NoError(t, testbed.ReplicaOf(t.Context(), sites[0].spare, sites[0].master))
	rig.Admit(t, "", plannedMaxTTL, sites[0].master)
	return primary{sites}
}

func (p primary) faults() []fault {
	follow := p.maintenance("FAILOVER", (*site).failOver)
	promote := p.maintenance("promote beside the old master", (*site).promoteAndDemote)
	flush := p.maintenance("flush", (*site).flush)
	return []fault{inTurn("a proof and two reclaims", follow, promote, flush), follow, follow, promote, promote, flush}
}

func inTurn(name string, faults ...fault) fault {
	return fault{name, func(ctx context.Context, s strike) error {
		for _, f := range faults {
			if err := f.inject(ctx, s); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
		}
		return nil
	}}
}

func (p primary) maintenance(name string, work step) fault {
	return fault{name, func(ctx context.Context, s strike) error {
		site := p.independent[0]
		if err := site.awaitCounted(ctx); err != nil {
			return err
		}
		if err := testbed.AwaitReplicated(ctx, site.master, site.spare); err != nil {
			return err
		}
		return s.outlast(ctx, tags[0], func() error {
			s.aim()
			if err := work(site, ctx); err != nil {
				return err
			}
			return site.awaitAdmitted(ctx)
		})
	}}
}

// forget keeps the replica attached, which a restart would not.
func (p primary) forget(ctx context.Context) error { return p.each(ctx, (*site).flush) }

func (s *site) awaitAdmitted(ctx context.Context) error {
	layout := ledger.Layout{}
	return awaitAdmitted(ctx, s.master, layout.Ledger(0))
}

// awaitCounted waits until the replica has answered a roll call of the present master. Until then that master
// may be going on alone, and a replica that was promoted beside it would rightly never vote.
func (s *site) awaitCounted(ctx context.Context) error {
	runID, err := testbed.Info(ctx, s.master, "server", "run_id")
	if err != nil {
		return err
	}
	key, field, _ := ledger.Layout{}.GroupFields()
	return testbed.Await(ctx, func() error {
		record, err := s.master.Admin().HGet(ctx, key, field).Result()
		if err != nil {
			return err
		}
		group, err := ledger.ParseGroup(record)
		counted := strings.HasPrefix(group.Marker, runID) && group.Size == 2 && !group.Alone
		if err == nil && !counted {
			err = fmt.Errorf("the replica of %s is not counted: %+v", s.master.Addr(), group)
		}
		return err
	})
}

func (s *site) failOver(ctx context.Context) error {
	if err := s.master.Admin().Do(ctx, "FAILOVER").Err(); err != nil {
		return err
	}
	err := testbed.Await(ctx, func() error {
		state, err := testbed.Info(ctx, s.master, "replication", "master_failover_state")
		if err == nil && state != "no-failover" {
			err = fmt.Errorf("the failover is at %q", state)
		}
		return err
	})
	s.swap()
	return err
}

// promoteAndDemote lets the old master run on, and take writes, until the new one votes.
func (s *site) promoteAndDemote(ctx context.Context) error {
	if err := testbed.Promote(ctx, s.spare); err != nil {
		return err
	}
	s.swap()
	if err := s.awaitAdmitted(ctx); err != nil {
		return err
	}
	return testbed.ReplicaOf(ctx, s.spare, s.master)
}
