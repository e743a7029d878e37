//go:build unix

package fence_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/fence"
)

const (
	mastersEnv, resourceEnv = "FENCE_TEST_MASTERS", "FENCE_TEST_RESOURCE"
	maxTTL                  = time.Second
)

func TestAHolderPausedPastItsLeaseCannotWrite(t *testing.T) {
	if address := os.Getenv(resourceEnv); address != "" {
		holdAndWriteLate(t, open(t, address))
		return
	}
	t.Parallel()
	onEachStore(t, func(t *testing.T, r resource) {
		ctx, masters := rig.Context(t), rig.New(t, 3, maxTTL)
		cmd := exec.Command(os.Args[0], "-test.run=^TestAHolderPausedPastItsLeaseCannotWrite$")
		cmd.Env = append(os.Environ(), resourceEnv+"="+r.address, mastersEnv+"="+strings.Join(masters.Addrs(), ","))
		var printed strings.Builder
		cmd.Stdout, cmd.Stderr = &printed, &printed
		goAhead, err := cmd.StdinPipe()
		require.NoError(t, err)
		holder, err := testbed.Spawn(cmd)
		require.NoError(t, err)
		defer func() { require.NoError(t, holder.Kill()) }()

		require.NoError(t, testbed.Await(ctx, func() error {
			if value, err := r.peek(ctx); value != "A" {
				return errors.Join(errors.New("the holder has not written"), err)
			}
			return nil
		}))
		require.NoError(t, holder.Pause())
		require.NoError(t, goAhead.Close())

		lease, err := masters.Client().Lock(ctx, "row")
		require.NoError(t, err)
		value, err := r.get(ctx, lease.Token())
		require.NoError(t, err)

		require.NoError(t, holder.Resume())
		<-holder.Exited()
		require.Contains(t, printed.String(), "refused: true")
		r.requireValue(t, "A")
		require.NoError(t, r.set(ctx, lease.Token(), value+"B"))
		r.requireValue(t, "AB")
	})
}

// holdAndWriteLate is the other process. It writes after its lease has ended, like
// one that was paused just after checking it.
func holdAndWriteLate(t *testing.T, r resource) {
	ctx := rig.Context(t)
	lease, err := rig.Dial(t, strings.Split(os.Getenv(mastersEnv), ","), maxTTL).Lock(ctx, "row")
	require.NoError(t, err)
	require.NoError(t, r.set(ctx, lease.Token(), "A"))
	_, _ = os.Stdin.Read(make([]byte, 1))
	require.NoError(t, testbed.Await(ctx, func() error { // a stop signal takes a moment to land
		if lease.Err() == nil {
			return errors.New("the lease still stands")
		}
		return nil
	}))
	fmt.Println("refused:", errors.Is(r.set(ctx, lease.Token(), "stale"), fence.ErrStale))
}
