package locks

import (
	"context"
	"errors"
	"time"

	"github.com/quorate/quorate/redlock"
)

// Fenced is a Held with a fencing token.
type Fenced interface{ Token() int64 }

// Watched is a Held that can tell that it may have been lost.
type Watched interface{ Err() error }

var errLost = errors.New("the lock may have been lost")

// QuorateFor is the plain lock with ttl as its TTL and MaxTTL. Its holds are Fenced
// and Watched.
func QuorateFor(ttl time.Duration) Library {
	return dialled("quorate", quiet, redlock.WithMaxTTL(ttl))
}

// QuorateBestEffortFor is the same with best-effort locks.
func QuorateBestEffortFor(ttl time.Duration) Library {
	return dialled("quorate (best effort)", quiet, redlock.WithMaxTTL(ttl), redlock.WithBestEffort())
}

func dialled(name string, opts ...redlock.Option) Library {
	return Library{name, func(ctx context.Context, addrs []string) (Client, error) {
		client, err := redlock.Dial(ctx, addrs, opts...)
		return &quorate{Client: client, options: func(string) []redlock.LockOption { return nil }}, err
	}}
}

// pause waits for d, unless ctx ends first.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
