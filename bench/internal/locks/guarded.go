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
	return Library{"quorate", func(ctx context.Context, addrs []string) (Client, error) {
		client, err := redlock.Dial(ctx, addrs, quiet, redlock.WithMaxTTL(ttl))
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
