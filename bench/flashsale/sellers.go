package main

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/redlock/fence"
	"github.com/quorate/quorate/redlock/stock"
)

// seller keeps a stock in one lock's way.
type seller interface {
	// sell takes one item. Its error is stock.ErrSoldOut if there is none.
	sell(ctx context.Context, o order) error
	fill(ctx context.Context, item string, count int) error
	left(ctx context.Context, item string) (int, error)
}

type opener func(ctx context.Context, s *shop) (seller, error)

// noToken stands in where there is no fencing. The store refuses only lower tokens, so
// it lets every write through, in as many round trips as a fenced one.
const noToken = 1

// unfenced keeps a restart of the store from spending noToken.
var unfenced = []fence.Option{fence.DurableStore()}

// lockedSeller reads, works and writes under a lock.
type lockedSeller struct {
	locks  locks.Client
	store  *redis.Client
	fenced bool
}

func lockedBy(library func(ttl time.Duration) locks.Library) opener { return underLock(library, false) }
func fencedBy(library func(ttl time.Duration) locks.Library) opener { return underLock(library, true) }

func underLock(library func(ttl time.Duration) locks.Library, fenced bool) opener {
	return func(ctx context.Context, s *shop) (seller, error) {
		client, err := library(s.TTL).Connect(ctx, s.LockAddrs)
		return lockedSeller{client, s.store, fenced}, err
	}
}

func (s lockedSeller) sell(ctx context.Context, o order) error {
	held, err := s.locks.Lock(ctx, "lock:"+o.item)
	if err != nil {
		return err
	}
	defer func() { _ = held.Unlock(ctx) }() // the write decides whether the order stands
	token, check, opts := int64(noToken), noCheck, unfenced
	if s.fenced {
		token, opts = held.(locks.Fenced).Token(), nil
	}
	if watched, ok := held.(locks.Watched); ok {
		check = watched.Err
	}

	left, err := number(fence.Get(ctx, s.store, o.item, token, opts...))
	if err != nil {
		return err
	} else if left == 0 {
		return stock.ErrSoldOut
	}
	if err := o.workAndCharge(left, check); err != nil {
		return err
	}
	return fence.Set(ctx, s.store, o.item, token, strconv.Itoa(left-1), opts...)
}

func (s lockedSeller) fill(ctx context.Context, item string, count int) error {
	return fence.Set(ctx, s.store, item, noToken, strconv.Itoa(count), unfenced...)
}

func (s lockedSeller) left(ctx context.Context, item string) (int, error) {
	return number(fence.Peek(ctx, s.store, item))
}

func number(text string, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(text)
}

// counterSeller takes no lock. It lowers the count with DECR, and then works.
type counterSeller struct{ store *redis.Client }

func openCounter(_ context.Context, s *shop) (seller, error) { return counterSeller{s.store}, nil }

func (s counterSeller) sell(ctx context.Context, o order) error {
	left, err := s.store.Decr(ctx, o.item).Result()
	if err != nil {
		return err
	} else if left < 0 {
		return stock.ErrSoldOut
	}
	return o.workAndCharge(int(left)+1, noCheck)
}

func (s counterSeller) fill(ctx context.Context, item string, count int) error {
	return s.store.Set(ctx, item, count, 0).Err()
}

func (s counterSeller) left(ctx context.Context, item string) (int, error) {
	left, err := s.store.Get(ctx, item).Int()
	return max(left, 0), err
}
