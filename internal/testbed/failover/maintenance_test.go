package failover

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// maintenance is work on the masters that must end no lease.
type maintenance struct {
	voter testbed.Node // has every vote afterwards
	// clients has each way to make a client of the masters.
	clients []func() *redlock.Client
	work    func()
}

func newOn(t *testing.T, maxTTL time.Duration, borrowed redis.UniversalClient, opts ...redlock.Option) *redlock.Client {
	return newOnAll(t, maxTTL, []redis.UniversalClient{borrowed}, opts...)
}

func newOnAll(t *testing.T, maxTTL time.Duration, borrowed []redis.UniversalClient, opts ...redlock.Option) *redlock.Client {
	t.Cleanup(func() { _ = testbed.CloseAll(borrowed) })
	opts = append(opts, redlock.WithMaxTTL(maxTTL), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	client, err := redlock.New(borrowed, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

// recordedLease is a lease, and its entry in the history.
type recordedLease struct {
	*redlock.Lease
	entry history.Hold
}

func lockRecorded(ctx context.Context, client *redlock.Client, entry history.Hold, opts ...redlock.LockOption) (recordedLease, error) {
	entry.Began = time.Now()
	lease, err := client.Lock(ctx, entry.Names[0], opts...)
	if err == nil {
		entry.Won, entry.Token = time.Now(), lease.Token()
	}
	return recordedLease{lease, entry}, err
}

func (r recordedLease) unlock(ctx context.Context, record *history.Recorder) error {
	r.entry.Ended = time.Now()
	if until := r.Until(); until.Before(r.entry.Ended) {
		r.entry.Ended = until
	}
	record.Add(r.entry)
	return r.Unlock(ctx)
}

// holdEveryKind takes one lease of each kind, all in the slot of lockName.
func holdEveryKind(t *testing.T, client *redlock.Client, prefix string, ttl time.Duration) (held []recordedLease) {
	prefix = "{" + lockName + "}:" + prefix
	take := func(entry history.Hold, opts ...redlock.LockOption) recordedLease {
		lease, err := lockRecorded(rig.Context(t), client, entry, append(opts, redlock.TTL(ttl))...)
		require.NoError(t, err)
		held = append(held, lease)
		return lease
	}
	take(history.Hold{Names: []string{prefix + "exclusive"}})
	for range 2 {
		take(history.Hold{Names: []string{prefix + "shared"}, Kind: history.Shared}, redlock.Shared())
		take(history.Hold{Names: []string{prefix + "permit"}, Kind: history.Permit, Limit: 2}, redlock.Permits(2))
	}
	take(history.Hold{Names: []string{prefix + "from", prefix + "to"}}, redlock.Together(prefix+"to"))
	take(history.Hold{Names: []string{prefix + "at least"}}, redlock.HoldAtLeast(time.Hour))
	manual := take(history.Hold{Names: []string{prefix + "manual"}}, redlock.ManualRenewal())
	repeatPaced(t, ttl/10, func(ctx context.Context) { _ = manual.Extend(ctx) }) // its validity tells
	return held
}

// tryForHeldNames has a rival ask for each name in turn, which it must never get.
func tryForHeldNames(t *testing.T, rival *redlock.Client, held []recordedLease) (stop func()) {
	return repeatPaced(t, 2*proofPace, func(ctx context.Context) {
		for _, lease := range held {
			var opts []redlock.LockOption
			if lease.entry.Kind == history.Permit {
				opts = append(opts, redlock.Permits(lease.entry.Limit))
			}
			for _, name := range lease.entry.Names {
				_, err := rival.TryLock(ctx, name, opts...)
				assert.Error(t, err, "a rival has %s, whose lease says: %v", name, lease.Err())
			}
		}
	})
}

// cycleOnLock has a client take turns on the contended name.
func cycleOnLock(t *testing.T, client *redlock.Client, record *history.Recorder, ttl time.Duration) (stop func()) {
	return repeatPaced(t, proofPace, func(ctx context.Context) {
		lease, err := lockRecorded(ctx, client, history.Hold{Names: []string{lockName}}, redlock.TTL(ttl))
		if err == nil {
			time.Sleep(proofPace / 5)
			_ = lease.unlock(t.Context(), record) // one that is not confirmed goes on in the background
		}
	})
}

// requireLeasesKept does the work under leases, a rival and contenders.
func requireLeasesKept(t *testing.T, plan maintenance, ttl time.Duration) {
	var record history.Recorder
	var held []recordedLease
	var stops []func()
	for i, newClient := range plan.clients {
		held = append(held, holdEveryKind(t, newClient(), strings.Repeat("+", i), ttl)...)
		stops = append(stops, cycleOnLock(t, newClient(), &record, ttl))
	}
	rival := plan.clients[0]()
	stops = append(stops, tryForHeldNames(t, rival, held))
	awaitPaced(t, "the contenders have had some turns", func() bool { return len(record.Holds()) >= 10 })

	plan.work()
	done := time.Now()
	// A new client can only wait for the masters to vote.
	const newName = "{" + lockName + "}:new"
	_, err := plan.clients[0]().Lock(rig.Context(t), newName)
	require.NoError(t, err)
	awaitPaced(t, "the vote is there", func() bool { return plan.voter.Admin().Exists(t.Context(), newName).Val() == 1 })

	time.Sleep(time.Until(done.Add(ttl))) // no validity from before is left
	lastPart := time.Now()
	awaitPaced(t, "a contender has a turn", func() bool { return history.CheckProgress(record.Holds(), lastPart) == nil })
	for _, stop := range stops {
		stop()
	}
	for _, lease := range held {
		require.NoError(t, lease.Err(), lease.Name())
		require.NoError(t, lease.unlock(rig.Context(t), &record), lease.Name())
	}
	for _, lease := range held {
		if strings.HasSuffix(lease.Name(), "at least") {
			require.Greater(t, plan.voter.Admin().PTTL(t.Context(), lease.Name()).Val(), time.Hour/2)
			continue
		}
		next, err := lockRecorded(rig.Context(t), rival, history.Hold{Names: lease.entry.Names[:1]})
		require.NoError(t, err)
		require.NoError(t, next.unlock(t.Context(), &record))
	}
	require.NoError(t, history.Check(record.Holds()))
}
