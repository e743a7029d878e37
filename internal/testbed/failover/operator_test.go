package failover

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// These tests check what an operator is told of a group, and can say of it.

// killReplicas returns once the primary gives the client no more votes.
func killReplicas(t *testing.T, client *redlock.Client, g *testbed.Group) {
	t.Helper()
	lease := lock(t, client)
	for _, replica := range g.Replicas {
		require.NoError(t, replica.Kill())
	}
	awaitLoss(t, lease)
	awaitFailedRollCall(t, client)
}

func TestLoweringTheSizeLetsAPrimaryGoOnWithoutItsReplica(t *testing.T) {
	g := startGroup(t, 1, shortTTL)
	dial := func() *redlock.Client { return rig.Dial(t, []string{g.Primary.Addr()}, shortTTL) }
	veteran, operator := dial(), dial()
	countGroup(t, veteran, g)
	killReplicas(t, veteran, g)

	// The replica may have been promoted, and have granted a lease before it was stopped.
	lowered := time.Now()
	require.NoError(t, operator.SetServers(t.Context(), 1))
	requireQuarantineOf(t, operator, lowered, shortQuarantine)

	// A client that remembers the old size must not put it back.
	cycle(t, veteran, lockName)
	require.Equal(t, 1, masterStatus(t, veteran).Servers)
	require.Equal(t, 1, masterStatus(t, dial()).Servers)
}

func TestInitServersReturnsOnceThePrimaryVotesAgain(t *testing.T) {
	cli := buildProgram(t)
	g := startGroup(t, 2, shortTTL)
	client := rig.Dial(t, []string{g.Primary.Addr()}, shortTTL)
	countGroup(t, client, g)
	killReplicas(t, client, g)
	refused, err := cli.command(t, g.Primary.Addr(), "run", "--nonblock", lockName, "true").CombinedOutput()
	require.ErrorContains(t, err, "exit status 69")
	require.Contains(t, string(refused), "redlock init --servers 1")

	require.Contains(t, cli.succeed(t, g.Primary.Addr(), "init", "--servers", "1"), "Ready")
	newcomer := rig.Dial(t, []string{g.Primary.Addr()}, shortTTL)
	require.Equal(t, redlock.Voting, masterStatus(t, newcomer).State)
	cycle(t, client, lockName)
}

// A deploy script may run it every time, with a number that is out of date.
func TestSetServersChangesNothingWhileAllReplicasRun(t *testing.T) {
	g := startGroup(t, 2, proofTTL)
	client := rig.Dial(t, []string{g.Primary.Addr()}, proofTTL)
	countGroup(t, client, g)
	for _, servers := range []int{5, 3, 1} {
		require.NoError(t, client.SetServers(t.Context(), servers))
		status := masterStatus(t, client)
		require.Equal(t, redlock.Voting, status.State, "after SetServers(%d)", servers)
		require.Equal(t, 3, status.Servers, "after SetServers(%d)", servers)
	}
}

func TestSetServersRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, shortTTL)
	require.ErrorIs(t, r.Client().SetServers(t.Context(), 0), redlock.ErrConfig)

	uncounted := underSentinels(bedtest.SentinelGroup(t, 1), shortTTL).dial(t)
	require.ErrorIs(t, uncounted.SetServers(t.Context(), 1), redlock.ErrConfig)

	require.NoError(t, r.Masters[2].Kill())
	require.ErrorIs(t, r.Client().SetServers(t.Context(), 1), redlock.ErrNoQuorum)
}

func TestDeclaringAServerNewSparesTheWaitForItsHostName(t *testing.T) {
	cli := buildProgram(t)
	t.Parallel()
	start := func(t *testing.T) (*testbed.Process, *redlock.Client) {
		t.Parallel()
		primary := bedtest.Group(t, 2, testbed.WithSteppableClock()).Primary
		age(t, primary)
		return primary, routeTo(primary).client(t, primaryName, shortTTL)
	}
	t.Run("DeclareNew before the first lock", func(t *testing.T) {
		_, client := start(t)
		began := time.Now()
		for range 2 { // the second call must take nothing more off
			require.NoError(t, client.DeclareNew(t.Context()))
		}
		requireQuarantineOf(t, client, began, shortQuarantine)
		lock(t, client)
	})
	t.Run("init --new during the long wait", func(t *testing.T) {
		primary, client := start(t)
		began := time.Now()
		requireQuarantineOf(t, client, began, shortQuarantine+assumedLag)
		require.ErrorContains(t, requireRefused(t, client, redlock.ErrNoQuorum), "redlock init --new")

		// A Dial of the host name would ask a resolver. The stamp says why the server waits.
		cli.succeed(t, primary.Addr(), "init", "--new", "--max-ttl", shortTTL.String())
		lock(t, client)
		require.Less(t, time.Since(began), shortQuarantine+assumedLag, "the long quarantine was waited out")
	})
}

func TestOnlyAPairWithNoStatedLagIsWarnedOf(t *testing.T) {
	cli := buildProgram(t)
	t.Parallel()
	for name, group := range map[string]struct {
		replicas int
		lag      time.Duration
		warnings int
	}{
		"a pair":            {replicas: 1, warnings: 1},
		"a pair with a lag": {replicas: 1, lag: time.Second},
		"two replicas":      {replicas: 2},
	} {
		t.Run(name, func(t *testing.T) {
			const mend = "add a second one"
			g := startGroup(t, group.replicas, defaultTTL)
			log, err := os.Create(filepath.Join(t.TempDir(), "log"))
			require.NoError(t, err)
			defer log.Close()
			opts := []redlock.Option{redlock.WithLogger(slog.New(slog.NewTextHandler(log, nil)))}
			doctor := cli.command(t, g.Primary.Addr(), "doctor")
			if group.lag > 0 {
				opts = append(opts, redlock.WithAddressLag(group.lag))
				doctor.Env = append(doctor.Env, "REDLOCK_ADDRESS_LAG="+group.lag.String())
			}

			// Each renewal follows another look-up, which could warn again.
			client := rig.Dial(t, []string{g.Primary.Addr()}, defaultTTL, opts...)
			requireRenewedSince(t, lock(t, client), time.Now())
			require.Equal(t, group.warnings > 0, masterStatus(t, client).Warning != nil)
			require.NoError(t, client.Close())
			logged, err := os.ReadFile(log.Name())
			require.NoError(t, err)
			require.Equal(t, group.warnings, strings.Count(string(logged), mend), "%s", logged)

			printed, err := doctor.CombinedOutput()
			require.NoError(t, err, "%s", printed)
			words := strings.Join(strings.Fields(string(printed)), " ")
			require.Equal(t, group.warnings, strings.Count(words, mend), "%s", printed)
		})
	}
}

func TestACLThatLacksWait(t *testing.T) {
	t.Parallel()
	user := testbed.WithUser("app", "secret", "~*", "&*", "+@all", "-wait")
	dial := func(t *testing.T, server *testbed.Process, opts ...redlock.Option) *redlock.Client {
		return rig.Dial(t, []string{"redis://app:secret@" + server.Addr()}, defaultTTL, opts...)
	}
	t.Run("a primary with a replica names the mend", func(t *testing.T) {
		primary := startGroup(t, 1, defaultTTL, user).Primary
		client := dial(t, primary)
		err := requireRefused(t, client, redlock.ErrConfig)
		require.Equal(t, redlock.CauseAccess, redlock.CauseOf(err))
		require.ErrorContains(t, err, "+wait")

		require.NoError(t, primary.Admin().ACLSetUser(t.Context(), "app", "+wait").Err())
		awaitState(t, client, redlock.Voting, 0)
		lock(t, client)
	})
	t.Run("a stated lag needs none", func(t *testing.T) {
		lock(t, dial(t, startGroup(t, 1, defaultTTL, user).Primary, redlock.WithAddressLag(time.Second)))
	})
	t.Run("a lone server needs none", func(t *testing.T) {
		t.Parallel()
		lock(t, dial(t, rig.New(t, 1, defaultTTL, user).Masters[0]))
	})
}
