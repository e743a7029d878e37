package redlock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestResumeOutwaitsMastersThatAreUnreachable(t *testing.T) {
	t.Parallel()
	for name, reachable := range map[string][]int{"one that has the vote": {0, 2}, "a majority": {0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 3, longTTL)
			holder, _ := reaching(t, r, 0, 1)
			old := mustLock(t, holder, job)
			detached := mustDetach(t, old)
			heir, links := reaching(t, r, reachable...)
			var lease *redlock.Lease
			resumed := inBackground(func() (err error) {
				lease, err = heir.Resume(rig.Context(t), detached)
				return err
			})
			time.Sleep(500 * time.Millisecond)
			links[1].Heal()

			require.NoError(t, receiveFrom(t, resumed))
			require.Greater(t, lease.Token(), old.Token())
			requireHeld(t, r.Client(patient), job)
		})
	}
}
