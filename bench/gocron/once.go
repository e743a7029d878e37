package gocron

import (
	"context"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/once"
)

// ScheduleMail has each day's mail sent once, by any of the replicas that call this. The scheduler
// needs no Locker: gocron tells one neither which tick is due nor whether the job has succeeded.
func ScheduleMail(scheduler gocron.Scheduler, client *redlock.Client, sendMail func(context.Context) error) (gocron.Job, error) {
	return scheduler.NewJob(
		gocron.CronJob("CRON_TZ=UTC 30 2 * * *", false),
		gocron.NewTask(func(ctx context.Context) error { // ctx ends when the scheduler shuts down
			key := once.Key("mail", time.Now(), 24*time.Hour, 2*time.Hour+30*time.Minute)
			_, err := once.Do(ctx, client, key, sendMail)
			return err
		}),
	)
}
