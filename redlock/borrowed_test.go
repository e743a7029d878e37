package redlock_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestLeaseIsKeptWhileBlockingReadsFillABorrowedClient(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		pipelinePool int
		maxTTL       time.Duration
		opts         []redlock.LockOption
	}{
		"no pool for pipelines":              {-1, 2 * time.Second, nil},
		"no pool for pipelines, short lease": {-1, longTTL, []redlock.LockOption{redlock.TTL(shortTTL)}},
		"no pool for pipelines, best effort": {-1, 2 * time.Second, []redlock.LockOption{redlock.BestEffort()}},
		"both pools":                         {1, 3 * time.Second, nil},
		"both pools, best effort":            {1, 3 * time.Second, []redlock.LockOption{redlock.BestEffort()}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t, 1, c.maxTTL).Masters[0]
			borrowed := redis.NewClient(&redis.Options{Addr: m.Addr(), PoolSize: 1, PipelinePoolSize: c.pipelinePool, ReadTimeout: longTTL})
			var reads sync.WaitGroup
			defer reads.Wait()
			defer borrowed.Close()
			client, err := redlock.New([]redis.UniversalClient{borrowed}, redlock.WithMaxTTL(c.maxTTL), new(logBook).option())
			require.NoError(t, err)
			defer client.Close()
			lease := mustLock(t, client, job, c.opts...)
			granted := lease.Until()

			// The third read waits for a connection, and takes any that Quorate was still using.
			for range 3 {
				reads.Go(func() {
					pipe := borrowed.Pipeline()
					pipe.BLPop(t.Context(), 0, "empty")
					_, _ = pipe.Exec(t.Context()) // ends as the client is closed
				})
			}
			time.Sleep(time.Until(granted) + 100*time.Millisecond)
			require.NoError(t, lease.Err())
			require.Positive(t, infoNumber(t, m, "clients", "blocked_clients"))
			mustUnlock(t, lease)
		})
	}
}

func TestClientThatLeavesAFullPoolStillDistrustsASteppedClock(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 1, longTTL, testbed.WithSteppableClock()).Masters[0]
	borrowed := redis.NewClient(&redis.Options{Addr: m.Addr(), PoolSize: 1, PipelinePoolSize: 1, ReadTimeout: longTTL})
	var reads sync.WaitGroup
	defer reads.Wait()
	defer borrowed.Close()
	rival, err := redlock.New([]redis.UniversalClient{borrowed}, redlock.WithMaxTTL(longTTL), new(logBook).option())
	require.NoError(t, err)
	defer rival.Close()
	nextToken(t, rival)
	require.NoError(t, m.StepClock(time.Hour))
	require.ErrorContains(t, tryErr(t, rival, job), "clock stepped")

	for range 3 {
		reads.Go(func() {
			pipe := borrowed.Pipeline()
			pipe.BLPop(t.Context(), 0, "empty")
			_, _ = pipe.Exec(t.Context()) // ends as the client is closed
		})
	}
	require.Eventually(t, func() bool { return infoNumber(t, m, "clients", "blocked_clients") == 2 }, longTTL, time.Millisecond)
	// The tries fail for want of a connection, until the client has one of its own.
	for range 100 {
		err = tryErr(t, rival, job)
		if strings.Contains(err.Error(), "clock stepped") {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	t.Fatal("the client never left the pool:", err)
}

// poolNames is a recorder of go-redis's metrics that keeps the names by which it would label them.
type poolNames struct {
	redis.OTelRecorder // has the methods that the test never reaches
	names              sync.Map
	pipelines          atomic.Int64
}

func (p *poolNames) note(conn redis.ConnInfo) {
	if conn != nil {
		p.names.Store(conn.PoolName(), true)
	}
}

func (p *poolNames) RegisterPool(name string, _ redis.Pooler)             { p.names.Store(name, true) }
func (p *poolNames) RegisterPubSubPool(name string, _ redis.PubSubPooler) { p.names.Store(name, true) }
func (p *poolNames) UnregisterPool(redis.Pooler)                          {}
func (p *poolNames) UnregisterPubSubPool(redis.PubSubPooler)              {}

func (p *poolNames) RecordError(context.Context, string, redis.ConnInfo, string, bool, int) {}

func (p *poolNames) RecordConnectionCreateTime(_ context.Context, _ time.Duration, conn redis.ConnInfo) {
	p.note(conn)
}

func (p *poolNames) RecordConnectionWaitTime(_ context.Context, _ time.Duration, conn redis.ConnInfo) {
	p.note(conn)
}

func (p *poolNames) RecordConnectionClosed(_ context.Context, conn redis.ConnInfo, _ string, _ error) {
	p.note(conn)
}

func (p *poolNames) RecordOperationDuration(_ context.Context, _ time.Duration, _ redis.Cmder, _ int, _ error, conn redis.ConnInfo, _ int) {
	p.note(conn)
}

func (p *poolNames) RecordPipelineOperationDuration(_ context.Context, _ time.Duration, _ string, _, _ int, _ error, conn redis.ConnInfo, _ int) {
	p.pipelines.Add(1)
	p.note(conn)
}

func (p *poolNames) all() (names []string) {
	for name := range p.names.Range {
		names = append(names, name.(string))
	}
	return names
}

// It sets the recorder of the whole process, so it does not run in parallel.
func TestGoRedisRecordsNoConnectionThatQuorateMakes(t *testing.T) {
	m, group := rig.New(t, 1, longTTL).Masters[0], admittedGroup(t)
	borrowed := redis.NewClient(&redis.Options{Addr: m.Addr()})
	defer borrowed.Close()
	var recorder poolNames
	redis.SetOTelRecorder(&recorder) // which hands it every pool that there is
	defer redis.SetOTelRecorder(nil)
	before := recorder.all()

	for _, c := range []*redlock.Client{
		newOn(t, borrowed), rig.Dial(t, []string{m.Addr()}, longTTL, patient), rig.Dial(t, []string{sentinelURL(group)}, longTTL, patient),
	} {
		nextToken(t, c)
		require.NoError(t, c.Close())
	}
	require.ElementsMatch(t, before, recorder.all())
	require.Positive(t, recorder.pipelines.Load(), "the borrowed client's calls are still recorded")
}
