package redlock_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestQuarantineSaysWhatHappened(t *testing.T) {
	t.Parallel()
	const started, restarted, flushed, promoted = "a first start", "has restarted", "was flushed", "in a failover"
	for name, c := range map[string]struct {
		happen func(*testing.T, *testbed.Process, *testbed.Proxy)
		// These are what a client says that knew the master before, and one that did not.
		witness, newcomer string
	}{
		"restart": {func(t *testing.T, m *testbed.Process, _ *testbed.Proxy) {
			require.NoError(t, m.Restart(testbed.Empty))
		}, restarted, started},
		"restart from a snapshot": {func(t *testing.T, m *testbed.Process, _ *testbed.Proxy) {
			require.NoError(t, testbed.Snapshot(t.Context(), m))
			require.NoError(t, m.Restart(testbed.FromSnapshot))
		}, restarted, restarted},
		"flush": {func(t *testing.T, m *testbed.Process, _ *testbed.Proxy) {
			require.NoError(t, testbed.Flush(t.Context(), m))
		}, flushed, started},
		"failover": {func(t *testing.T, m *testbed.Process, address *testbed.Proxy) {
			address.Cut() // so that no client makes the two a group, which would need a roll call
			heir, _ := bedtest.Replica(t, m)
			require.NoError(t, testbed.AwaitReplicated(t.Context(), m, heir))
			killMasters(t, m)
			require.NoError(t, testbed.Promote(t.Context(), heir))
			address.Switch(heir.Addr())
			address.Heal()
		}, promoted, promoted},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t, 1, longTTL).Masters[0]
			address := bedtest.Proxy(t, m.Addr())
			var log, newLog logBook
			witness := connected(t, rig.Dial(t, []string{address.Addr()}, longTTL, patient, log.option()))
			c.happen(t, m, address)

			requireSaid(t, rig.Dial(t, []string{address.Addr()}, longTTL, patient, newLog.option()), &newLog, job, c.newcomer)
			pollUntil(t, "the witness has found the quarantine", func() bool {
				return redlock.CauseOf(tryErr(t, witness, job)) == redlock.CauseQuarantine
			})
			requireSaid(t, witness, &log, job, c.witness)
			quarantine, _ := errors.AsType[*redlock.QuarantineError](tryErr(t, witness, job))
			require.Contains(t, quarantine.Reason, c.witness)
		})
	}
	t.Run("first start", func(t *testing.T) {
		t.Parallel()
		var log logBook
		requireSaid(t, rig.Fresh(t, 1, longTTL).Client(patient, log.option()), &log, job, started)
	})
}
