package once_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/once"
)

func TestOneReplicaRunsTheJobAndAllReturnOnceItHasSucceeded(t *testing.T) {
	eachDeployment(t, func(t *testing.T, newClient func() *redlock.Client) {
		job := newJob()
		var calls []*call
		for range 4 {
			client := newClient()
			calls = append(calls, start(t, client, job.run), start(t, client, job.run))
		}
		job.awaitStart(t)
		awaitWaiters(t, newClient(), 3)
		for _, c := range calls {
			require.False(t, c.hasReturned(), "a job that is running is not finished")
		}
		job.results <- nil
		ran := 0
		for _, c := range calls {
			if c.succeeds(t) {
				ran++
			}
		}
		require.Equal(t, 1, ran)
		require.False(t, start(t, newClient(), job.run).succeeds(t))
		require.EqualValues(t, 1, job.runs.Load())

		record := holderOf(t, newClient())
		require.True(t, record.Finished)
		require.InDelta(t, once.DefaultFor, record.Left, float64(time.Minute))
	})
}

func TestTheNextReplicaTakesOverFromAJobThatFails(t *testing.T) {
	eachDeployment(t, func(t *testing.T, newClient func() *redlock.Client) {
		job := newJob()
		first := start(t, newClient(), job.run)
		job.awaitStart(t)
		second, third := start(t, newClient(), job.run), start(t, newClient(), job.run)
		awaitWaiters(t, newClient(), 2)

		job.results <- errBroken
		require.ErrorIs(t, first.wait(), errBroken)
		require.True(t, first.ran)
		job.awaitStart(t)
		job.results <- nil
		require.NotEqual(t, second.succeeds(t), third.succeeds(t))
		require.EqualValues(t, 2, job.runs.Load())
	})
}

func TestAJobThatPanicsLeavesNoRecord(t *testing.T) {
	t.Parallel()
	client := rig.New(t, 3, longTTL).Client()
	require.Panics(t, func() { _, _ = once.Do(t.Context(), client, key, func(context.Context) error { panic("broken") }) })
	require.True(t, start(t, client, succeed).succeeds(t))
}

func TestAQuarantineDelaysTheJobAndItRunsOnce(t *testing.T) {
	t.Parallel()
	masters := rig.Fresh(t, 3, shortTTL)
	var runs atomic.Int32
	count := func(context.Context) error { runs.Add(1); return nil }
	_, err := once.Do(t.Context(), masters.Client(), key, count, once.WaitAtMost(0))
	require.Equal(t, redlock.CauseQuarantine, redlock.CauseOf(err))

	for _, c := range []*call{start(t, masters.Client(), count), start(t, masters.Client(), count), start(t, masters.Client(), count)} {
		c.succeeds(t)
	}
	require.EqualValues(t, 1, runs.Load())
}

func TestAnOutageDelaysTheJob(t *testing.T) {
	t.Parallel()
	client, links := rig.New(t, 3, longTTL).Proxied()
	cut(links)
	_, err := once.Do(t.Context(), client, key, succeed, once.WaitAtMost(50*time.Millisecond))
	require.ErrorIs(t, err, redlock.ErrNoQuorum)

	waiting := start(t, client, succeed)
	require.Never(t, waiting.hasReturned, 200*time.Millisecond, 10*time.Millisecond)
	heal(links)
	require.True(t, waiting.succeeds(t))
}

func TestAnotherHolderOfTheNameIsNoRecord(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 3, shortTTL)
	lease, err := masters.Client().Lock(t.Context(), key, redlock.HoldAtLeast(time.Hour))
	require.NoError(t, err)
	require.NoError(t, lease.Unlock(t.Context()))
	require.True(t, holderOf(t, masters.Client()).Kept)

	ran, err := once.Do(t.Context(), masters.Client(), key, succeed, once.WaitAtMost(0))
	require.ErrorIs(t, err, redlock.ErrHeld)
	require.False(t, ran)
}

func TestTheRecordIsWrittenThroughAShortOutage(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 3, longTTL)
	client, links := masters.Proxied()
	require.True(t, start(t, client, func(context.Context) error {
		cut(links)
		time.AfterFunc(300*time.Millisecond, func() { heal(links) })
		return nil
	}).succeeds(t))
	require.True(t, holderOf(t, masters.Client()).Finished)
}

func TestASuccessThatCannotBeRecordedIsAnErrorAndTheJobRunsAgain(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 3, shortTTL)
	client, links := masters.Proxied()
	first := start(t, client, func(context.Context) error { cut(links); return nil })
	require.ErrorIs(t, first.wait(), once.ErrNotRecorded)
	require.True(t, first.ran)
	require.True(t, start(t, masters.Client(), succeed).succeeds(t))
}

func TestAJobThatHasLostItsLockLeavesNoRecord(t *testing.T) {
	t.Parallel()
	client := rig.New(t, 3, longTTL).Client()
	hung := start(t, client, func(ctx context.Context) error { <-ctx.Done(); return nil }, once.HoldAtMost(100*time.Millisecond))
	require.ErrorIs(t, hung.wait(), once.ErrNotRecorded)
	require.ErrorIs(t, hung.err, redlock.ErrLost)
	require.True(t, start(t, client, succeed).succeeds(t))
}

func TestAJobThatSucceedsAsItsProcessStopsIsRecorded(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 3, longTTL)
	client, links := masters.Proxied()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ran, err := once.Do(ctx, client, key, func(ctx context.Context) error {
		for _, link := range links {
			link.Delay(30 * time.Millisecond)
		}
		lease, _ := redlock.FromContext(ctx)
		cancel()
		go client.Close()
		<-lease.Context().Done()
		return nil
	})
	require.NoError(t, err)
	require.True(t, ran)
	require.True(t, holderOf(t, masters.Client()).Finished)
}

func TestAWaiterThatGivesUpReportsNoSuccess(t *testing.T) {
	t.Parallel()
	masters, job := rig.New(t, 3, longTTL), newJob()
	start(t, masters.Client(), job.run)
	job.awaitStart(t)

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := once.Do(ctx, masters.Client(), key, succeed)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	closing := masters.Client()
	waiting := start(t, closing, succeed)
	awaitWaiters(t, masters.Client(), 1)
	require.NoError(t, closing.Close())
	require.ErrorIs(t, waiting.wait(), redlock.ErrClosed)
}

func TestTheRecordOutlastsRestartsWhileOneMasterHasIt(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 3, shortTTL)
	require.True(t, start(t, masters.Client(), succeed).succeeds(t))
	require.NoError(t, masters.Masters[0].Restart(testbed.Empty))
	require.False(t, start(t, masters.Client(), succeed).succeeds(t))

	// The two empty ones are a majority, and give the lock once their quarantine is over.
	require.NoError(t, masters.Masters[1].Restart(testbed.Empty))
	require.False(t, start(t, masters.Client(), succeed).succeeds(t))
	require.Len(t, holderOf(t, masters.Client()).Masters, 1)
}

func TestAJobOutlastsARestartOfItsLoneMaster(t *testing.T) {
	t.Parallel()
	masters, job := rig.New(t, 1, redlock.DefaultMaxTTL), newJob()
	running := start(t, masters.Client(), job.run)
	job.awaitStart(t)
	require.NoError(t, masters.Masters[0].Restart(testbed.Empty))
	job.results <- nil
	require.True(t, running.succeeds(t))
	require.Greater(t, masters.Masters[0].Admin().PTTL(t.Context(), key).Val(), time.Hour)
}

func TestTheRecordOutlastsAFailover(t *testing.T) {
	t.Parallel()
	group, ctx := bedtest.SentinelGroup(t, 2), rig.Context(t)
	url := "redis+sentinel://" + strings.Join(testbed.FrontAddrs(group.Sentinels), ",") + "?master_name=" + testbed.SentinelMasterName
	primary := group.Servers[0]
	rig.Admit(t, "", shortTTL, primary.Process)
	require.True(t, start(t, rig.Dial(t, []string{url}, shortTTL), succeed).succeeds(t))

	require.NoError(t, group.Failover(ctx, primary))
	_, err := group.AwaitFailover(ctx, primary)
	require.NoError(t, err)
	require.False(t, start(t, rig.Dial(t, []string{url}, shortTTL), succeed).succeeds(t))
}

func TestARevokedOccasionRunsAgain(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 3, shortTTL)
	client := masters.Client()
	require.True(t, start(t, client, succeed).succeeds(t))
	require.True(t, rig.Revoke(t, masters.Client(), key)[0].Finished)
	require.True(t, start(t, client, succeed).succeeds(t))
	require.False(t, start(t, client, succeed).succeeds(t))
}

func TestARecordEndsAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 1, shortTTL)
	client, admin := masters.Client(), masters.Masters[0].Admin()
	require.True(t, start(t, client, succeed, once.For(time.Second)).succeeds(t))
	require.True(t, admin.HExists(t.Context(), "quorate:v1:{0}", key).Val())
	require.Eventually(t, func() bool {
		return !admin.HExists(t.Context(), "quorate:v1:{0}", key).Val() && admin.Exists(t.Context(), key).Val() == 0
	}, rig.Patience, 20*time.Millisecond)
	require.True(t, start(t, client, succeed).succeeds(t))
}

func TestBadInputIsRefusedBeforeTheJobRuns(t *testing.T) {
	t.Parallel()
	client := rig.New(t, 1, longTTL).Client()
	for cause, opt := range map[string]once.Option{
		"For(0s)": once.For(0), "For(-1s)": once.For(-time.Second), "at most 8784h": once.For(367 * 24 * time.Hour), "above MaxTTL": once.TTL(time.Hour),
		"For(3.6µs)": once.For(3600),
	} {
		ran, err := once.Do(t.Context(), client, key, succeed, opt)
		require.ErrorIs(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, cause)
		require.False(t, ran)
	}
	_, err := once.Do(t.Context(), client, "", succeed)
	require.ErrorContains(t, err, "a name is empty")
	_, err = once.Do(t.Context(), client, once.Key("", time.Now(), time.Hour, 0), succeed)
	require.ErrorContains(t, err, "a name is empty")
	_, err = once.Do(t.Context(), client, key, nil)
	require.ErrorContains(t, err, "the job is nil")
	_, err = once.Do(t.Context(), client, key, func(ctx context.Context) error {
		_, err := once.Do(ctx, client, key, succeed)
		return err
	})
	require.ErrorIs(t, err, redlock.ErrConfig, "a job must not wait for itself")
}

// The record is on one master only, and that one is out of reach until the caller waits for the lock.
func TestACallerThatWinsTheLockBesideARecordDoesNotRunTheJob(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 3, longTTL)
	require.True(t, start(t, masters.Client(), succeed).succeeds(t))
	forget(t, masters.Masters[:2]...)
	lease, err := masters.Client().Lock(t.Context(), key)
	require.NoError(t, err)

	// A subscription that begins would have the waiter look, and find the record before it wins.
	require.NoError(t, masters.Masters[2].Admin().ACLSetUser(t.Context(), "default", "resetchannels").Err())
	client, links := masters.Proxied()
	links[2].Cut()
	waiting := start(t, client, succeed)
	awaitWaiters(t, masters.Client(), 1)
	time.Sleep(200 * time.Millisecond) // for its other subscriptions to begin
	links[2].Heal()
	require.Eventually(t, func() bool {
		info, err := client.Inspect(t.Context(), key)
		return err == nil && info.Masters[2].Err == nil
	}, rig.Patience, 5*time.Millisecond)
	require.NoError(t, lease.Unlock(t.Context()))
	require.False(t, waiting.succeeds(t))
}

func TestTwoRecordsWithoutAMajorityKeepNobodyWaiting(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 3, longTTL)
	require.True(t, start(t, masters.Client(), succeed).succeeds(t))
	forget(t, masters.Masters[:2]...)
	client, links := masters.Proxied()
	links[2].Cut()
	require.True(t, start(t, client, succeed).succeeds(t), "no master in reach has the record")
	forget(t, masters.Masters[0])
	require.False(t, start(t, masters.Client(), succeed, once.WaitAtMost(time.Second)).succeeds(t))
}

func TestAWaiterReturnsThoughItsPasswordWasRefusedForAWhile(t *testing.T) {
	t.Parallel()
	masters, job := rig.New(t, 1, shortTTL), newJob()
	admin := masters.Masters[0].Admin()
	require.NoError(t, admin.ACLSetUser(t.Context(), "waiter", "on", ">secret", "+@all", "~*", "&*").Err())
	running := start(t, masters.Client(), job.run)
	job.awaitStart(t)
	client := rig.Dial(t, []string{"redis://waiter:secret@" + masters.Addrs()[0]}, shortTTL)
	waiting := start(t, client, job.run)
	awaitWaiters(t, masters.Client(), 1)

	require.NoError(t, admin.ACLSetUser(t.Context(), "waiter", "off").Err())
	require.NoError(t, admin.ClientKillByFilter(t.Context(), "USER", "waiter").Err())
	time.Sleep(shortTTL + shortTTL/2) // the waiter looks at least once in that time
	require.NoError(t, admin.ACLSetUser(t.Context(), "waiter", "on").Err())
	job.results <- nil
	require.True(t, running.succeeds(t))
	require.False(t, waiting.succeeds(t))
}
