package gocron

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func newMailer(t *testing.T, client *redlock.Client, sendMail func(context.Context) error) *replica {
	r := &replica{statuses: make(chan gocron.JobStatus, 16)}
	scheduler, err := gocron.NewScheduler(gocron.WithMonitor(r))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, scheduler.Shutdown()) })
	r.job, err = ScheduleMail(scheduler, client, sendMail)
	require.NoError(t, err)
	scheduler.Start()
	return r
}

func TestMailIsSentOnceThroughAQuarantineAndAFailure(t *testing.T) {
	t.Parallel()
	masters := rig.Fresh(t, 3, time.Second)
	var tries atomic.Int32
	sendMail := func(context.Context) error {
		if tries.Add(1) == 1 {
			return errors.New("the mail server is down")
		}
		return nil
	}
	var replicas []*replica
	for range 4 {
		replicas = append(replicas, newMailer(t, masters.Client(), sendMail))
	}
	due, err := replicas[0].job.NextRun()
	require.NoError(t, err)
	require.Equal(t, "02:30", due.UTC().Format("15:04"))

	statuses := func(replicas ...*replica) (all []gocron.JobStatus) {
		for _, r := range replicas {
			require.NoError(t, r.job.RunNow())
		}
		for _, r := range replicas {
			select {
			case status := <-r.statuses:
				all = append(all, status)
			case <-time.After(rig.Patience):
				t.Fatal("the job did not end")
			}
		}
		return all
	}
	require.ElementsMatch(t, []gocron.JobStatus{gocron.Fail, gocron.Success, gocron.Success}, statuses(replicas[:3]...))
	require.Equal(t, []gocron.JobStatus{gocron.Success}, statuses(replicas[3]), "it fires late")
	require.EqualValues(t, 2, tries.Load())
}
