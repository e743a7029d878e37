package driver

import (
	"context"

	"github.com/quorate/quorate/redlock/stock"
)

// Order is an order or a restock of the one item on sale.
type Order struct {
	ID       string
	Quantity int64
}

func (d *Driver) withStock(command func(context.Context, *stock.Stock) error) error {
	return run(func(ctx context.Context) error {
		item, err := stock.New(d.client, d.store, "item", 4)
		if err != nil {
			return err
		}
		return command(ctx, item)
	})
}

func (d *Driver) Restock(order Order, _ *None) error {
	return d.withStock(func(ctx context.Context, item *stock.Stock) error {
		return item.Restock(ctx, order.ID, order.Quantity)
	})
}

func (d *Driver) Take(order Order, receipt *stock.Receipt) error {
	return d.withStock(func(ctx context.Context, item *stock.Stock) (err error) {
		*receipt, err = item.Take(ctx, order.ID, order.Quantity, func(context.Context) error { return nil })
		return err
	})
}

func (d *Driver) GiveBack(id string, _ *None) error {
	return d.withStock(func(ctx context.Context, item *stock.Stock) error { return item.GiveBack(ctx, id) })
}

func (d *Driver) Count(_ None, left *int64) error {
	return d.withStock(func(ctx context.Context, item *stock.Stock) (err error) {
		*left, err = item.Count(ctx)
		return err
	})
}
