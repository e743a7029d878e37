package container

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	files "github.com/quorate/quorate/docker"
	"github.com/quorate/quorate/internal/testbed"
)

func ping(t *testing.T, n *Node) error {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	return n.Admin().Ping(ctx).Err()
}

func TestFaults(t *testing.T) {
	t.Parallel()
	ctx, n := t.Context(), Require(t).Masters(1)[0]
	published, err := docker("port", n.id())
	require.NoError(t, err)
	require.Equal(t, "6379/tcp -> "+n.Addr(), published)

	require.NoError(t, n.Admin().Set(ctx, "key", "saved", 0).Err())
	require.NoError(t, testbed.Snapshot(ctx, n))
	require.NoError(t, n.Pause())
	require.Error(t, ping(t, n))
	require.NoError(t, n.Resume())
	require.NoError(t, n.Admin().Set(ctx, "key", "unsaved", 0).Err())

	require.NoError(t, n.Pause())
	require.NoError(t, n.Kill())
	require.Error(t, ping(t, n))
	require.NoError(t, n.Restart(testbed.FromSnapshot))
	require.Equal(t, "saved", n.Admin().Get(ctx, "key").Val())
	require.NoError(t, n.Restart(testbed.Empty))
	require.NoError(t, n.Admin().Do(ctx, "SET", "key", "new", "NX").Err())
}

func TestDisconnectedReplicaMissesWrites(t *testing.T) {
	t.Parallel()
	ctx, nodes := t.Context(), Require(t).Masters(2)
	primary, replica := nodes[0], nodes[1]
	require.NoError(t, testbed.ReplicaOf(ctx, replica, primary))
	require.NoError(t, primary.Admin().Set(ctx, "key", "replicated", 0).Err())
	require.NoError(t, testbed.AwaitReplicated(ctx, primary, replica))

	require.NoError(t, replica.Disconnect())
	require.Error(t, ping(t, replica))
	require.NoError(t, primary.Admin().Set(ctx, "key", "missed", 0).Err())
	require.NoError(t, primary.Kill())
	require.NoError(t, replica.Reconnect())
	require.NoError(t, testbed.Promote(ctx, replica))
	require.Equal(t, "replicated", replica.Admin().GetDel(ctx, "key").Val())
}

func TestKilledTestLeavesNothing(t *testing.T) {
	t.Parallel()
	const victimEnv = "QUORATE_TEST_VICTIM"
	bed := Require(t)
	if os.Getenv(victimEnv) != "" {
		bed.Masters(1)
		fmt.Println(bed.Name())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimEnv+"=1")
	_, err := victim.StdinPipe()
	require.NoError(t, err)
	output, err := victim.StdoutPipe()
	require.NoError(t, err)
	child, err := testbed.Spawn(victim)
	require.NoError(t, err)
	name, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)

	filter := "--filter=label=" + bedLabel + "=" + strings.TrimSpace(name)
	remains := func() []string {
		containers, err := docker("ps", "--all", "--quiet", filter)
		require.NoError(t, err)
		networks, err := docker("network", "ls", "--quiet", filter)
		require.NoError(t, err)
		return strings.Fields(containers + " " + networks)
	}
	require.Len(t, remains(), 2)
	require.NoError(t, child.Kill())
	require.NoError(t, testbed.Await(t.Context(), func() error {
		if left := remains(); len(left) > 0 {
			return fmt.Errorf("left behind: %v", left)
		}
		return nil
	}))
}

func TestOfficialBaseIsTheDockerfilesDefault(t *testing.T) {
	dockerfile, err := files.Image.ReadFile("Dockerfile")
	require.NoError(t, err)
	require.Contains(t, string(dockerfile), "ARG REDIS_IMAGE="+officialBase+"\n")
}
