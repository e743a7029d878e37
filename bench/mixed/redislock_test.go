package mixed

import (
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestRedislockAndQuorateExcludeEachOther(t *testing.T) {
	t.Parallel()
	for kind, opts := range map[string][]redlock.LockOption{"strict": nil, "best effort": {redlock.BestEffort()}, "shared": {redlock.Shared()}} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r, ctx := rig.New(t, 1, redlock.DefaultMaxTTL), rig.Context(t)
			client, locker := r.Client(), redislock.New(r.Masters[0].Admin())

			lock, err := locker.Obtain(ctx, name, time.Minute, &redislock.Options{Metadata: "the old service"})
			require.NoError(t, err)
			_, err = client.TryLock(ctx, name, opts...)
			require.ErrorIs(t, err, redlock.ErrHeld)
			require.NoError(t, lock.Refresh(ctx, time.Minute, nil))
			require.NoError(t, lock.Release(ctx))

			lease, err := client.Lock(ctx, name, opts...)
			require.NoError(t, err)
			_, err = locker.Obtain(ctx, name, time.Minute, nil)
			require.ErrorIs(t, err, redislock.ErrNotObtained)
			require.NoError(t, lease.Unlock(ctx))
			_, err = locker.Obtain(ctx, name, time.Minute, nil)
			require.NoError(t, err)
		})
	}
}
