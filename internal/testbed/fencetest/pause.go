package fencetest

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

// HolderAddress returns the resource's address in the holder's process, and else "".
func HolderAddress() string { return os.Getenv(resourceEnv) }

// RequirePausedHolderRefused runs the calling test again in another process, and pauses
// that past its lease. There the test must open [HolderAddress] and call [HoldAndWriteLate].
func RequirePausedHolderRefused(t *testing.T, r Resource, address string) {
	test, _, _ := strings.Cut(t.Name(), "/")
	ctx, masters := rig.Context(t), rig.New(t, 3, maxTTL)
	cmd := exec.Command(os.Args[0], "-test.run=^"+test+"$")
	cmd.Env = append(os.Environ(), resourceEnv+"="+address, mastersEnv+"="+strings.Join(masters.Addrs(), ","))
	var printed strings.Builder
	cmd.Stdout, cmd.Stderr = &printed, &printed
	goAhead, err := cmd.StdinPipe()
	require.NoError(t, err)
	holder, err := testbed.Spawn(cmd)
	require.NoError(t, err)
	defer func() { require.NoError(t, holder.Kill()) }()

	require.NoError(t, testbed.Await(ctx, func() error {
		if value, err := r.Peek(ctx); value != "A" {
			return errors.Join(errors.New("the holder has not written"), err)
		}
		return nil
	}))
	require.NoError(t, holder.Pause())
	require.NoError(t, goAhead.Close())

	lease, err := masters.Client().Lock(ctx, "row")
	require.NoError(t, err)
	value, err := r.Get(ctx, lease.Token())
	require.NoError(t, err)

	require.NoError(t, holder.Resume())
	<-holder.Exited()
	require.Contains(t, printed.String(), "refused: true")
	r.RequireValue(t, "A")
	require.NoError(t, r.Set(ctx, lease.Token(), value+"B"))
	r.RequireValue(t, "AB")
}

// HoldAndWriteLate is the other process. It writes after its lease has ended, like
// one that was paused just after checking it.
func HoldAndWriteLate(t *testing.T, r Resource) {
	ctx := rig.Context(t)
	lease, err := rig.Dial(t, strings.Split(os.Getenv(mastersEnv), ","), maxTTL).Lock(ctx, "row")
	require.NoError(t, err)
	require.NoError(t, r.Set(ctx, lease.Token(), "A"))
	_, _ = os.Stdin.Read(make([]byte, 1))
	require.NoError(t, testbed.Await(ctx, func() error { // a stop signal takes a moment to land
		if lease.Err() == nil {
			return errors.New("the lease still stands")
		}
		return nil
	}))
	fmt.Println("refused:", errors.Is(r.Set(ctx, lease.Token(), "stale"), fence.ErrStale))
}
