package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/elect"
	"github.com/quorate/quorate/redlock/fence"
	"github.com/quorate/quorate/redlock/once"
)

// campaign makes this copy a candidate, until the client shuts down.
func (s *shop) campaign(ctx context.Context, id string) {
	err := elect.New(s.locks, "leader", elect.WithID(id)).Run(ctx, func(term context.Context) error {
		for {
			// An error is not returned, since that would take this copy out of the election.
			if err := s.publishPrices(term, id); err != nil && term.Err() == nil {
				slog.Error("publishing the prices", "error", err)
			}
			select {
			case <-time.After(time.Second):
			case <-term.Done():
				return nil
			}
		}
	})
	if !errors.Is(err, redlock.ErrClosed) {
		slog.Error("this copy has left the election", "error", err)
	}
}

// publishPrices stands for work that one copy does all the time, such as following a supplier's
// feed. The term's token lets the store refuse a leader that was paused and has been replaced.
func (s *shop) publishPrices(term context.Context, id string) error {
	lease, _ := redlock.FromContext(term)
	return fence.Set(term, s.store, "prices", lease.Token(), "from "+id)
}

// mailEvery sends each period's newsletter once across all copies, until the client shuts down.
// It begins with the present period, in case no copy was running when that was due. It goes on
// to the next only after a success, so it catches up after an outage.
func (s *shop) mailEvery(ctx context.Context, period time.Duration) {
	due := time.Now().Truncate(period)
	for pause := time.Duration(0); ; {
		select {
		case <-time.After(pause):
		case <-s.locks.Closing():
			return
		}
		key := once.Key("mail", due, period, 0)
		send := func(ctx context.Context) error { return s.sendNewsletter(ctx, key) }
		// The record must outlast the period, or a copy that starts late in it would send again.
		_, err := once.Do(ctx, s.locks, key, send, once.For(48*time.Hour))
		switch {
		case err == nil:
			due = due.Add(period)
			pause = time.Until(due)
		case errors.Is(err, redlock.ErrClosed):
			return
		default:
			slog.Error("sending the newsletter", "key", key, "error", err)
			pause = time.Second
		}
	}
}

// sendNewsletter stands for a scheduled job. It runs again if its process dies before its success
// is recorded, so each mail has an id by which the mailer can drop a repeat.
func (s *shop) sendNewsletter(ctx context.Context, key string) error {
	subscribers, err := s.store.SMembers(ctx, "subscribers").Result()
	if err != nil {
		return err
	}
	for _, subscriber := range subscribers {
		if err := s.store.RPush(ctx, "outbox", key+" to "+subscriber).Err(); err != nil {
			return err
		}
	}
	return nil
}
