package failover

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// A target is a master, as an application is told of it.
type target struct {
	url    string
	maxTTL time.Duration
	// borrow makes the application's own client of the master, and what New needs beside it.
	borrow func() (redis.UniversalClient, []redlock.Option)
}

// atAddress has default settings.
func atAddress(addr string) target {
	return target{addr, defaultTTL, func() (redis.UniversalClient, []redlock.Option) {
		return redis.NewClient(&redis.Options{Addr: addr}), nil
	}}
}

func underSentinels(g *testbed.SentinelGroup, maxTTL time.Duration) target {
	sentinels := testbed.FrontAddrs(g.Sentinels)
	url := "redis+sentinel://" + strings.Join(sentinels, ",") + "?master_name=" + testbed.SentinelMasterName
	return target{url, maxTTL, func() (redis.UniversalClient, []redlock.Option) {
		options := &redis.FailoverOptions{MasterName: testbed.SentinelMasterName, SentinelAddrs: slices.Clone(sentinels)}
		borrowed := redis.NewFailoverClient(options)
		return borrowed, []redlock.Option{redlock.WithSentinels(borrowed, options)}
	}}
}

func inCluster(cluster *testbed.Cluster, maxTTL time.Duration) target {
	url := "redis+cluster://" + strings.Join(testbed.FrontAddrs(cluster.Nodes), ",")
	return target{url, maxTTL, func() (redis.UniversalClient, []redlock.Option) {
		return redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.FrontAddrs(cluster.Nodes)}), nil
	}}
}

func (at target) dial(t *testing.T) *redlock.Client {
	t.Helper()
	return rig.Dial(t, []string{at.url}, at.maxTTL)
}

// An entrance is a way for an application to take a lock. It waits for the lock, and returns
// how to ask whether the application still works under it.
type entrance func(t *testing.T, at target, name string) (holds func() bool)

// entrances are the ways by their names.
type entrances map[string]entrance

// buildEntrances is called before t.Parallel; see buildProgram.
func buildEntrances(t *testing.T) entrances {
	return entrances{"Dial": holdByDial, "New": holdByNew, "redlock run": buildProgram(t).hold}
}

// requireLeasesKept takes a lease through each entrance, and has a rival ask for their names
// during an event, and until no vote from before its end is left.
func (ways entrances) requireLeasesKept(t *testing.T, at target, event func()) {
	t.Helper()
	nameFor := func(way string) string { return "{" + lockName + "}:" + way }
	holds := map[string]func() bool{}
	for way, enter := range ways {
		holds[way] = enter(t, at, nameFor(way))
	}
	rival := at.dial(t)
	stop := repeatPaced(t, 10*proofPace, func(ctx context.Context) {
		for way := range ways {
			_, err := rival.TryLock(ctx, nameFor(way))
			assert.Error(t, err, "a rival won the name held through %s", way)
		}
	})
	began := time.Now()
	event()
	t.Logf("the event took %v", time.Since(began))
	time.Sleep(at.maxTTL + deposedWithin)
	cycle(t, rival, otherName)
	stop()
	for way := range ways {
		assert.True(t, holds[way](), "the lease taken through %s was lost", way)
		_, err := rival.TryLock(t.Context(), nameFor(way))
		assert.ErrorIs(t, err, redlock.ErrHeld, way)
	}
}

func holdByDial(t *testing.T, at target, name string) func() bool {
	return holdWith(t, at.dial(t), name)
}

func holdByNew(t *testing.T, at target, name string) func() bool {
	borrowed, opts := at.borrow()
	return holdWith(t, newOn(t, at.maxTTL, borrowed, opts...), name)
}

func holdWith(t *testing.T, client *redlock.Client, name string) func() bool {
	lease, err := client.Lock(rig.Context(t), name)
	require.NoError(t, err)
	return func() bool {
		t.Logf("the lease of %s says: %v", name, lease.Err())
		return lease.Err() == nil
	}
}

// program is the path of the command redlock.
type program string

// buildDir holds the program. TestMain removes it.
var buildDir string

var buildOnce = sync.OnceValues(func() (program, error) {
	path := filepath.Join(buildDir, "redlock")
	printed, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "../../../cmd/redlock").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building the command: %w\n%s", err, printed)
	}
	return program(path), nil
})

// buildProgram is called before t.Parallel, so that the linker takes no time from other
// tests' leases.
func buildProgram(t *testing.T) program {
	t.Helper()
	built, err := buildOnce()
	require.NoError(t, err)
	return built
}

// command has no settings from the environment.
func (p program) command(t *testing.T, masters, verb string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), string(p), append([]string{verb, "--masters", masters}, args...)...)
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "REDLOCK_") })
	return cmd
}

// succeed runs the program to its end, and returns all that it has printed.
func (p program) succeed(t *testing.T, masters, verb string, args ...string) string {
	t.Helper()
	printed, err := p.command(t, masters, verb, args...).CombinedOutput()
	require.NoError(t, err, "%s", printed)
	return string(printed)
}

// hold runs a command under the lock, which lasts until its input ends.
func (p program) hold(t *testing.T, at target, name string) func() bool {
	stdin, _ := pipe(t)
	printed, stdout := pipe(t)
	cmd := p.command(t, at.url, "run", "--max-ttl", at.maxTTL.String(), "--wait", rig.Patience.String(), name, "-c", "echo won; exec cat")
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, log
	child, err := testbed.Spawn(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, child.Kill())
		said, _ := os.ReadFile(log.Name()) // it only helps to explain a failure
		t.Logf("redlock run said: %s", said)
	})
	require.NoError(t, stdout.Close())
	_, err = bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err, "the command did not start")
	return func() bool {
		select {
		case <-child.Exited():
			return false
		default:
			return true
		}
	}
}
