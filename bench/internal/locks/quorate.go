package locks

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
)

var quiet = redlock.WithLogger(slog.New(slog.DiscardHandler))

// Dial returns a Quorate client with its defaults, but for the log.
func Dial(ctx context.Context, addrs []string) (*redlock.Client, error) {
	return redlock.Dial(ctx, addrs, quiet)
}

// Quorate is the plain lock, through Dial.
var Quorate = QuorateWith("quorate", noOptions)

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
	return &quorate{client, noOptions, borrowed}, err
}}

// QuorateTagged is the plain lock with one hash tag in every name, as a prefix would put it there.
var QuorateTagged = Library{"quorate (one hash tag)", func(ctx context.Context, addrs []string) (Client, error) {
	client, err := Quorate.Connect(ctx, addrs)
	return tagged{client}, err
}}

type tagged struct{ Client }

func (t tagged) Lock(ctx context.Context, name string) (Held, error) {
	return t.Client.Lock(ctx, "{app}"+name)
}

// QuorateStating is the plain lock, through Dial with a stated lag.
func QuorateStating(lag time.Duration) Library {
	return Library{"quorate (stated lag)", func(ctx context.Context, addrs []string) (Client, error) {
		client, err := redlock.Dial(ctx, addrs, quiet, redlock.WithAddressLag(lag))
		return &quorate{Client: client, options: noOptions}, err
	}}
}

// QuorateByHostName is the plain lock, through New on a client of a host name that leads to
// the one address. No resolver is asked.
var QuorateByHostName = Library{"quorate (host name)", func(_ context.Context, addrs []string) (Client, error) {
	borrowed := connectAll([]string{"primary.test:6379"}, redis.Options{
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addrs[0])
		},
		// Or NewClient would resolve the name.
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	client, err := redlock.New(borrowed, quiet)
	return &quorate{client, noOptions, borrowed}, err
}}

func noOptions(string) []redlock.LockOption { return nil }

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

func (q *quorate) Try(ctx context.Context, name string) (bool, error) {
	_, err := q.TryLock(ctx, name, q.options(name)...)
	if errors.Is(err, redlock.ErrHeld) {
		return false, nil
	}
	return err == nil, err
}

func (q *quorate) Close() error { return errors.Join(q.Client.Close(), testbed.CloseAll(q.borrowed)) }

// Unwrap returns the Quorate client behind a Client of one of this file's libraries.
func Unwrap(client Client) *redlock.Client { return client.(*quorate).Client }
