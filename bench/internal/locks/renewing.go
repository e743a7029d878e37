package locks

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/redis/go-redis/v9"
)

func retryDelay(int) time.Duration { return time.Millisecond + rand.N(4*time.Millisecond) }

// RedsyncRenewing is [Redsync] with this TTL, extended every third of it. Its holds
// are Watched.
func RedsyncRenewing(ttl time.Duration) Library {
	return renewing(redsyncWith(Redsync.Name, redis.Options{}, redsync.WithExpiry(ttl)), ttl)
}

// RedsyncTunedRenewing is the same for [RedsyncTuned].
func RedsyncTunedRenewing(ttl time.Duration) Library {
	return renewing(redsyncWith(RedsyncTuned.Name, tuned, redsync.WithExpiry(ttl),
		redsync.WithFailFast(true), redsync.WithTries(math.MaxInt), redsync.WithRetryDelayFunc(retryDelay)), ttl)
}

func renewing(plain Library, ttl time.Duration) Library {
	return Library{plain.Name, func(ctx context.Context, addrs []string) (Client, error) {
		client, err := plain.Connect(ctx, addrs)
		if err != nil {
			return nil, err
		}
		return renewingClient{client.(*redsyncClient), ttl / 3}, nil
	}}
}

type renewingClient struct {
	*redsyncClient
	every time.Duration
}

func (r renewingClient) Lock(ctx context.Context, name string) (Held, error) {
	held := &renewed{mutex: r.sync.NewMutex(name, r.options...)}
	if err := held.mutex.LockContext(ctx); err != nil {
		return nil, err
	}
	held.mu.Lock()
	defer held.mu.Unlock()
	held.timer = time.AfterFunc(r.every, func() { held.extend(r.every) })
	return held, nil
}

type renewed struct {
	mu       sync.Mutex // a redsync.Mutex is for one goroutine at a time
	mutex    *redsync.Mutex
	timer    *time.Timer
	released bool
}

func (r *renewed) extend(next time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.released {
		_, _ = r.mutex.Extend() // a failure leaves Until as it was, and Err reads that
		r.timer.Reset(next)
	}
}

func (r *renewed) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().After(r.mutex.Until()) {
		return errLost
	}
	return nil
}

func (r *renewed) Unlock(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.released = true
	r.timer.Stop()
	_, err := r.mutex.UnlockContext(ctx)
	return err
}
