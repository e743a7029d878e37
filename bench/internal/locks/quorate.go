package locks

import (
	"context"
	"errors"
	"log/slog"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
)

var quiet = redlock.WithLogger(slog.New(slog.DiscardHandler))

// Dial returns a Quorate client with its defaults, but for the log.
func Dial(ctx context.Context, addrs []string) (*redlock.Client, error) {
	return redlock.Dial(ctx, addrs, quiet)
}

// Quorate is the plain lock, through Dial.
var Quorate = QuorateWith("quorate", func(string) []redlock.LockOption { return nil })

// QuorateWith locks each name with the options that options returns for it.
func QuorateWith(name string, options func(name string) []redlock.LockOption) Library {
	return Library{name, func(ctx context.Context, addrs []string) (Client, error) {
		client, err := Dial(ctx, addrs)
		return &quorate{Client: client, options: options}, err
	}}
}

// QuorateBorrowing is the plain lock, through New on clients with go-redis's defaults.
var QuorateBorrowing = Library{"quorate (New)", func(_ context.Context, addrs []string) (Client, error) {
	borrowed := connectAll(addrs, redis.Options{})
	client, err := redlock.New(borrowed, quiet)
	return &quorate{client, func(string) []redlock.LockOption { return nil }, borrowed}, err
}}

// QuorateDo is the plain lock, through Do. Its Lock is a whole cycle with no work.
var QuorateDo = Library{"Do", func(ctx context.Context, addrs []string) (Client, error) {
	client, err := Dial(ctx, addrs)
	return doer{client}, err
}}

type doer struct{ *redlock.Client }

func (d doer) Lock(ctx context.Context, name string) (Held, error) {
	return d, d.Do(ctx, name, func(context.Context) error { return nil })
}

func (doer) Unlock(context.Context) error { return nil }

type quorate struct {
	*redlock.Client
	options  func(name string) []redlock.LockOption
	borrowed []redis.UniversalClient
}

func (q *quorate) Lock(ctx context.Context, name string) (Held, error) {
	lease, err := q.Client.Lock(ctx, name, q.options(name)...)
	if err == nil {
		lease.Context() // as Do and most callers do
	}
	return lease, err
}

func (q *quorate) Close() error { return errors.Join(q.Client.Close(), testbed.CloseAll(q.borrowed)) }

// Unwrap returns the Quorate client behind a Client of one of this file's libraries.
func Unwrap(client Client) *redlock.Client { return client.(*quorate).Client }
