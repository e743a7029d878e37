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
// it lets every write through, at the same cost as a fenced one.
const noToken = 1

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
	token, check := int64(noToken), noCheck
	if s.fenced {
		token = held.(locks.Fenced).Token()
	}
	if watched, ok := held.(locks.Watched); ok {
		check = watched.Err
	}

	left, err := number(fence.Get(ctx, s.store, o.item, token))
	if err != nil {
		return err
	} else if left == 0 {
		return stock.ErrSoldOut
	}
	if err := o.work(check); err != nil {
		return err
	}
	return fence.Set(ctx, s.store, o.item, token, strconv.Itoa(left-1))
}

func (s lockedSeller) fill(ctx context.Context, item string, count int) error {
	return fence.Set(ctx, s.store, item, noToken, strconv.Itoa(count))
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

const segments = 16

// segmentedSeller is package stock, by item.
type segmentedSeller map[string]*stock.Stock

func openSegmented(ctx context.Context, s *shop) (seller, error) {
	client, err := locks.QuorateFor(s.TTL).Connect(ctx, s.LockAddrs)
	if err != nil {
		return nil, err
	}
	stocks := segmentedSeller{}
	for _, item := range []string{warmUpItem, saleItem} {
		if stocks[item], err = stock.New(locks.Unwrap(client), s.store, item, segments); err != nil {
			return nil, err
		}
	}
	return stocks, nil
}

func (s segmentedSeller) sell(ctx context.Context, o order) error {
	_, err := s[o.item].Take(ctx, o.id, 1, func(ctx context.Context) error { return o.work(ctx.Err) })
	return err
}

func (s segmentedSeller) fill(ctx context.Context, item string, count int) error {
	return s[item].Restock(ctx, "opening", int64(count))
}

func (s segmentedSeller) left(ctx context.Context, item string) (int, error) {
	count, err := s[item].Count(ctx)
	return int(count), err
}
