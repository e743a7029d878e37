package locks

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net/url"
	"strings"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/quorate/quorate/internal/testbed"
)

// tuned lets a context bound each call, and has a connection for every goroutine.
var tuned = redis.Options{ContextTimeoutEnabled: true, PoolSize: 64}

func connectAll(addrs []string, options redis.Options) (clients []redis.UniversalClient) {
	for _, addr := range addrs {
		if u, err := url.Parse(addr); err == nil && strings.HasSuffix(u.Scheme, "+cluster") {
			clients = append(clients, redis.NewClusterClient(&redis.ClusterOptions{
				Addrs: []string{u.Host}, ContextTimeoutEnabled: options.ContextTimeoutEnabled, PoolSize: options.PoolSize,
			}))
			continue
		}
		if rest, ok := strings.CutPrefix(addr, "redis+sentinel://"); ok {
			sentinels, name, _ := strings.Cut(rest, "?master_name=")
			clients = append(clients, redis.NewFailoverClient(&redis.FailoverOptions{
				MasterName: name, SentinelAddrs: strings.Split(sentinels, ","),
				ContextTimeoutEnabled: options.ContextTimeoutEnabled, PoolSize: options.PoolSize,
			}))
			continue
		}
		own := options
		own.Addr = addr
		clients = append(clients, redis.NewClient(&own))
	}
	return clients
}

// Redsync has its own defaults and go-redis's.
var Redsync = redsyncWith("redsync", redis.Options{})

// RedsyncTuned returns once a majority has answered, and retries every 1 to 5 ms.
var RedsyncTuned = redsyncWith("redsync tuned", tuned,
	redsync.WithExpiry(TTL), redsync.WithFailFast(true), redsync.WithTries(math.MaxInt),
	redsync.WithRetryDelayFunc(func(int) time.Duration { return time.Millisecond + rand.N(4*time.Millisecond) }))

func redsyncWith(name string, connection redis.Options, options ...redsync.Option) Library {
	return Library{name, func(_ context.Context, addrs []string) (Client, error) {
		clients := connectAll(addrs, connection)
		var pools []redsyncredis.Pool
		for _, client := range clients {
			pools = append(pools, goredis.NewPool(client))
		}
		return &redsyncClient{redsync.New(pools...), options, clients}, nil
	}}
}

type redsyncClient struct {
	sync    *redsync.Redsync
	options []redsync.Option
	clients []redis.UniversalClient
}

func (r *redsyncClient) Lock(ctx context.Context, name string) (Held, error) {
	mutex := r.sync.NewMutex(name, r.options...)
	return unlockFunc(func(ctx context.Context) error {
		if released, err := mutex.UnlockContext(ctx); !released {
			return err
		}
		return nil
	}), mutex.LockContext(ctx)
}

func (r *redsyncClient) Close() error { return testbed.CloseAll(r.clients) }

// Redislock is bsm/redislock, on the first address.
var Redislock = Library{"bsm/redislock", func(_ context.Context, addrs []string) (Client, error) {
	client := connectAll(addrs[:1], tuned)[0]
	return &redislockClient{client, redislock.New(client)}, nil
}}

type redislockClient struct {
	redis.UniversalClient
	locker *redislock.Client
}

func (r *redislockClient) Lock(ctx context.Context, name string) (Held, error) {
	lock, err := r.locker.Obtain(ctx, name, TTL, &redislock.Options{RetryStrategy: redislock.LinearBackoff(3 * time.Millisecond)})
	return unlockFunc(lock.Release), err
}

func (r *redislockClient) Try(ctx context.Context, name string) (bool, error) {
	_, err := r.locker.Obtain(ctx, name, TTL, nil)
	if errors.Is(err, redislock.ErrNotObtained) {
		return false, nil
	}
	return err == nil, err
}

// Rueidislock is rueidislock on the first address, with one key per lock.
var Rueidislock = Library{"rueidislock", func(_ context.Context, addrs []string) (Client, error) {
	locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{InitAddress: addrs[:1]},
		KeyValidity:  TTL, KeyMajority: 1, NoLoopTracking: true,
	})
	return rueidisClient{locker}, err
}}

type rueidisClient struct{ locker rueidislock.Locker }

func (r rueidisClient) Lock(ctx context.Context, name string) (Held, error) {
	_, release, err := r.locker.WithContext(ctx, name)
	return unlockFunc(func(context.Context) error {
		release()
		return nil
	}), err
}

func (r rueidisClient) Close() error {
	r.locker.Close()
	return nil
}
