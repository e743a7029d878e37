package locks

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Mutex is one sync.Mutex per client, whatever the name.
var Mutex = Library{"mutex", func(context.Context, []string) (Client, error) { return &mutex{}, nil }}

type mutex struct{ mu sync.Mutex }

func (m *mutex) Lock(context.Context, string) (Held, error) {
	m.mu.Lock()
	return unlockFunc(func(context.Context) error {
		m.mu.Unlock()
		return nil
	}), nil
}

func (*mutex) Close() error { return nil }

// SingleNode is the pattern of Redis's SET page, on the first address: SET NX PX with
// a random value, and a release that compares it. It has no renewal and no token.
func SingleNode(ttl time.Duration) Library {
	return Library{"single-node", func(_ context.Context, addrs []string) (Client, error) {
		return singleNode{connectAll(addrs[:1], tuned)[0], ttl}, nil
	}}
}

var deleteIfOurs = redis.NewScript(`if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`)

type singleNode struct {
	redis.UniversalClient
	ttl time.Duration
}

func (s singleNode) Lock(ctx context.Context, name string) (Held, error) {
	value := rand.Text()
	for {
		won, err := s.SetNX(ctx, name, value, s.ttl).Result()
		if won {
			return unlockFunc(func(ctx context.Context) error {
				return deleteIfOurs.Run(ctx, s, []string{name}, value).Err()
			}), nil
		}
		if err == nil {
			err = pause(ctx, retryDelay(0))
		}
		if err != nil {
			return nil, err
		}
	}
}
