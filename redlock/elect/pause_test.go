//go:build unix

package elect_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/elect"
)

const masterEnv = "ELECT_TEST_MASTER"

func TestIsLeaderIsRightStraightAfterAPause(t *testing.T) {
	if addr := os.Getenv(masterEnv); addr != "" {
		leadAndFreeze(t, addr)
		return
	}
	r, ctx := newRig(t, 1)
	output, input, err := os.Pipe()
	require.NoError(t, err)
	defer output.Close()
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout = append(os.Environ(), masterEnv+"="+r.Addrs()[0], "GODEBUG=asyncpreemptoff=1"), input
	child, err := testbed.Spawn(cmd)
	require.NoError(t, err)
	defer func() { require.NoError(t, child.Kill()) }()
	require.NoError(t, input.Close())

	lines := bufio.NewScanner(output)
	lines.Scan()
	require.Equal(t, "<nil>", lines.Text())
	stand(ctx, r.Client()).nextTerm(t)
	require.NoError(t, child.Resume())
	lines.Scan()
	require.Equal(t, elect.ErrNotLeader.Error(), lines.Text())
}

// leadAndFreeze runs in the child. With one thread for Go code, the lease's timer
// has no chance to run between the thaw and IsLeader.
func leadAndFreeze(t *testing.T, addr string) {
	runtime.GOMAXPROCS(1)
	e := elect.New(rig.Dial(t, []string{addr}, redlock.DefaultMaxTTL), name, elect.WithTTL(2*time.Second))
	_ = e.Run(rig.Context(t), func(ctx context.Context) error {
		fmt.Println(e.IsLeader(ctx))
		lease, _ := redlock.FromContext(ctx)
		until := lease.Until()
		err := syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		for time.Now().Before(until) { // the signal may reach this thread a moment later
			continue
		}
		fmt.Println(e.IsLeader(ctx))
		return err
	})
}
