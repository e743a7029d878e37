package gocron

import (
	"context"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/elect"
)

// replica is a scheduler with one job, which the test fires.
type replica struct {
	job      gocron.Job
	statuses chan gocron.JobStatus
}

func newReplica(t *testing.T, option gocron.SchedulerOption) *replica {
	r := &replica{statuses: make(chan gocron.JobStatus, 16)}
	scheduler, err := gocron.NewScheduler(option, gocron.WithMonitor(r))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, scheduler.Shutdown()) })
	r.job, err = scheduler.NewJob(gocron.DurationJob(time.Hour), gocron.NewTask(func() {}), gocron.WithName("report"))
	require.NoError(t, err)
	scheduler.Start()
	return r
}

func (r *replica) IncrementJob(_ uuid.UUID, _ string, _ []string, status gocron.JobStatus) {
	r.statuses <- status
}

func (*replica) RecordJobTiming(_, _ time.Time, _ uuid.UUID, _ string, _ []string) {}

// fire fires the job on all replicas at once, and returns those on which it ran.
func fire(t *testing.T, replicas ...*replica) (ran []int) {
	for _, r := range replicas {
		require.NoError(t, r.job.RunNow())
	}
	for i, r := range replicas {
		select {
		case status := <-r.statuses:
			if status != gocron.Skip {
				ran = append(ran, i)
			}
		case <-time.After(rig.Patience):
			t.Fatal("the job neither ran nor was skipped")
		}
	}
	return ran
}

func lockedReplicas(t *testing.T, n int, spread time.Duration) (replicas []*replica) {
	t.Parallel()
	masters := rig.New(t, 3, redlock.DefaultMaxTTL)
	for range n {
		client := masters.Client()
		require.NoError(t, client.Ready(rig.Context(t)))
		replicas = append(replicas, newReplica(t, gocron.WithDistributedLocker(Locker{client, spread})))
	}
	return replicas
}

func TestLockerRunsATickOnceThoughOneSchedulerIsLate(t *testing.T) {
	replicas := lockedReplicas(t, 4, time.Minute)
	require.Len(t, fire(t, replicas[:3]...), 1)
	for range 20 { // some of these follow the winner's Unlock
		require.Empty(t, fire(t, replicas[3]))
	}
}

func TestLockerRunsTheNextTickAfterTheSpread(t *testing.T) {
	const spread = 500 * time.Millisecond
	replicas, began := lockedReplicas(t, 2, spread), time.Now()
	require.Len(t, fire(t, replicas[0]), 1)
	require.Eventually(t, func() bool { return len(fire(t, replicas[1])) == 1 }, redlock.DefaultMaxTTL/2, 20*time.Millisecond)
	require.GreaterOrEqual(t, time.Since(began), spread)
}

func TestElectorRunsJobsOnTheLeaderAlone(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 3, redlock.DefaultMaxTTL)
	var replicas []*replica
	var stops []context.CancelFunc
	leads := make(chan int, 3)
	for i := range 3 {
		elector := elect.New(masters.Client(), "scheduler")
		ctx, stop := context.WithCancel(rig.Context(t))
		replicas, stops = append(replicas, newReplica(t, gocron.WithDistributedElector(elector))), append(stops, stop)
		go func() {
			_ = elector.Run(ctx, func(ctx context.Context) error {
				leads <- i
				<-ctx.Done()
				return nil
			})
		}()
	}
	for range replicas {
		leader := <-leads
		require.Equal(t, []int{leader}, fire(t, replicas...))
		stops[leader]()
	}
	require.Empty(t, fire(t, replicas...))
}
