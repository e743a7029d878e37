package main

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/redlock/stock"
)

const segments, openingRestock = 16, "opening"

// segmentedSeller is package stock. Each order's work writes it to the books, from which a
// stock is recounted after a crash of the store.
type segmentedSeller struct {
	stocks map[string]*stock.Stock
	books  *redis.Client
}

func openSegmented(ctx context.Context, s *shop) (seller, error) {
	client, err := locks.QuorateFor(s.TTL).Connect(ctx, s.LockAddrs)
	if err != nil {
		return nil, err
	}
	seller := segmentedSeller{stocks: map[string]*stock.Stock{}, books: s.books}
	for _, item := range []string{warmUpItem, saleItem} {
		withBooks := stock.WithBooks(func(ctx context.Context) (stock.Books, error) { return seller.readBooks(ctx, item) })
		if seller.stocks[item], err = stock.New(locks.Unwrap(client), s.store, item, segments, withBooks); err != nil {
			return nil, err
		}
	}
	return seller, nil
}

func (s segmentedSeller) readBooks(ctx context.Context, item string) (stock.Books, error) {
	delivered, deliveredErr := s.books.Get(ctx, "delivered:"+item).Int64()
	orders, ordersErr := s.books.SMembers(ctx, "worked:"+item).Result()
	books := stock.Books{
		Left:     delivered - int64(len(orders)),
		Restocks: map[string]int64{openingRestock: delivered},
		Orders:   map[string]int64{},
	}
	for _, id := range orders {
		books.Orders[id] = 1
	}
	return books, errors.Join(deliveredErr, ordersErr)
}

func (s segmentedSeller) sell(ctx context.Context, o order) error {
	_, err := s.stocks[o.item].Take(ctx, o.id, 1, func(ctx context.Context) error {
		if err := o.work(ctx.Err); err != nil {
			return err
		}
		return s.books.SAdd(ctx, "worked:"+o.item, o.id).Err()
	})
	return err
}

func (s segmentedSeller) fill(ctx context.Context, item string, count int) error {
	if err := s.books.Set(ctx, "delivered:"+item, count, 0).Err(); err != nil {
		return err
	}
	return s.stocks[item].Restock(ctx, openingRestock, int64(count))
}

func (s segmentedSeller) left(ctx context.Context, item string) (int, error) {
	count, err := s.stocks[item].Count(ctx)
	return int(count), err
}
