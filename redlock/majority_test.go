package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestMajorityIsOfTheConfiguredMasters(t *testing.T) {
	t.Parallel()
	for n, majority := range map[int]int{1: 1, 2: 2, 4: 3, 5: 3, 15: 8} {
		t.Run(fmt.Sprint(majority, " of ", n), func(t *testing.T) {
			r := rig.New(t, n, longTTL)
			killMasters(t, r.Masters[majority:]...)
			c := r.Client()
			lease := mustLock(t, c, job)
			requireVerdict(t, tryErr(t, r.Client(), job), redlock.ErrHeld)
			require.NoError(t, lease.Extend(t.Context()))
			require.NoError(t, lease.Unlock(t.Context()))

			killMasters(t, r.Masters[0])
			requireVerdict(t, tryErr(t, c, job), redlock.ErrNoQuorum)
			requireVerdict(t, tryErr(t, r.Client(), job), redlock.ErrNoQuorum)
		})
	}
}

func TestSilentMasterIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	require.NoError(t, r.Masters[0].Pause())
	// With this round timeout, a call that waited for the silent master would never end.
	c, _ := borrowing(t, r, patient)
	ctx := rig.Context(t)
	for range 20 {
		lease := mustLock(t, c, job)
		requireVerdict(t, tryErr(t, c, job), redlock.ErrHeld)
		require.NoError(t, lease.Extend(ctx))
		require.NoError(t, lease.Unlock(ctx))
	}
	require.NoError(t, ctx.Err())
}

func TestOneOfSimultaneousTriesWins(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 5, longTTL)
	for sharing, clients := range map[string][]*redlock.Client{
		"one client":      slices.Repeat([]*redlock.Client{r.Client(patient)}, 8),
		"several clients": {r.Client(patient), r.Client(patient), r.Client(patient), r.Client(patient), r.Client(patient)},
	} {
		for round := range 40 {
			name, start := fmt.Sprint(sharing, round), make(chan struct{})
			var tries []<-chan error
			for _, c := range clients {
				tries = append(tries, inBackground(func() error {
					<-start
					return tryErr(t, c, name)
				}))
			}
			close(start)
			winners := 0
			for _, try := range tries {
				if err := receiveFrom(t, try); err == nil {
					winners++
				} else {
					requireVerdict(t, err, redlock.ErrHeld)
				}
			}
			require.Equal(t, 1, winners, name)
		}
	}
}

func TestAllMastersDownIsNoQuorumWithACauseEach(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	killMasters(t, r.Masters...)
	err := tryErr(t, r.Client(), job)
	requireVerdict(t, err, redlock.ErrNoQuorum)

	causes, ok := errors.AsType[*multierror.Error](err)
	require.True(t, ok)
	var blamed []string
	for _, cause := range causes.Errors {
		fault, ok := errors.AsType[*redlock.MasterError](cause)
		require.True(t, ok)
		blamed = append(blamed, fault.Voter)
	}
	require.ElementsMatch(t, r.Addrs(), blamed)
}

func TestHeldNeedsAMajorityThatGrantsOrRefuses(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	onMasters(t, r.Masters[:1], "set", job, "another's", "px", longTTL.Milliseconds())
	killMasters(t, r.Masters[2])
	requireVerdict(t, tryErr(t, r.Client(), job), redlock.ErrHeld)
	killMasters(t, r.Masters[1])
	requireVerdict(t, tryErr(t, r.Client(), job), redlock.ErrNoQuorum)
}

func TestContextErrorMatchesOnlyIfItEndedTheWait(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c := r.Client()
	mustLock(t, c, job)

	_, err := c.Lock(rig.Context(t), job, redlock.WaitAtMost(20*time.Millisecond))
	requireVerdict(t, err, redlock.ErrHeld)

	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err = c.Lock(ctx, job)
	requireVerdict(t, err, redlock.ErrHeld, context.DeadlineExceeded)

	_, err = c.Lock(ctx, "free")
	requireVerdict(t, err, redlock.ErrNoQuorum, context.DeadlineExceeded)
	require.False(t, hasKey(t, r.Masters[0], "free"))
}

func TestRoundTimeoutFailsTryLockButNotLock(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c, links := linked(t, r, redlock.WithRoundTimeout(300*time.Millisecond))
	links[0].Blackhole()
	requireVerdict(t, tryErr(t, c, job), redlock.ErrNoQuorum)
	links[0].Heal()

	trap := links[0].HoldRequest(onWire(opAcquire))
	mustLock(t, c, "other")
	receiveFrom(t, trap.Sprung())
}

// occupy sends a command that keeps the server from answering it, and waits until
// other clients are refused with the given error.
func occupy(t *testing.T, m *testbed.Process, command, refusal string) {
	conn, err := net.Dial("tcp", m.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "%s\r\n", command)
	require.NoError(t, err)
	pollUntil(t, "the server is occupied", func() bool { return redis.HasErrorPrefix(m.Admin().Get(t.Context(), job).Err(), refusal) })
}

func TestFaultOfAConnectedMasterIsNamed(t *testing.T) {
	t.Parallel()
	slowLoading := testbed.WithArgs("--enable-debug-command", "local", "--rdbcompression", "no",
		"--key-load-delay", "20000", "--loading-process-events-interval-bytes", "1024")
	for cause, inflict := range map[string]func(*testing.T, *rig.Rig){
		"replica": func(t *testing.T, r *rig.Rig) {
			require.NoError(t, testbed.ReplicaOf(t.Context(), r.Masters[0], bedtest.Master(t)))
		},
		"OOM": func(t *testing.T, r *rig.Rig) { onMasters(t, r.Masters, "config", "set", "maxmemory", 1) },
		"LOADING": func(t *testing.T, r *rig.Rig) {
			onMasters(t, r.Masters, "debug", "populate", 1500, "filler", 1024)
			occupy(t, r.Masters[0], "debug reload", "LOADING")
		},
		"BUSY": func(t *testing.T, r *rig.Rig) {
			onMasters(t, r.Masters, "config", "set", "lua-time-limit", 100)
			occupy(t, r.Masters[0], `eval "while true do end" 0`, "BUSY")
		},
	} {
		t.Run(cause, func(t *testing.T) {
			r := rig.New(t, 1, longTTL, slowLoading)
			c := connected(t, r.Client(patient))
			inflict(t, r)
			err := tryErr(t, c, job)
			requireVerdict(t, err, redlock.ErrNoQuorum)
			require.ErrorContains(t, err, r.Masters[0].Addr())
			require.ErrorContains(t, err, cause)
		})
	}
}
