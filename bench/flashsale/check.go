package main

import (
	"fmt"
	"slices"
)

// books is what a sale leaves behind. Every order is for one item.
type books struct {
	stock, left int      // before the sale, and after
	orders      []string // as the store has them
	confirmed   []string // as the buyers have them
}

// oversold counts the orders for which there was no item. It fails if the books do not
// allow a true count, so that a broken run cannot pass for a safe one.
func (b books) oversold() (int, error) {
	orders := slices.Sorted(slices.Values(b.orders))
	for i := 1; i < len(orders); i++ {
		if orders[i] == orders[i-1] {
			return 0, fmt.Errorf("order %s is in the store twice", orders[i])
		}
	}
	switch {
	case !slices.Equal(orders, slices.Sorted(slices.Values(b.confirmed))):
		return 0, fmt.Errorf("the store's %d orders are not the %d that buyers had confirmed", len(orders), len(b.confirmed))
	case b.left != 0:
		return 0, fmt.Errorf("the sale ended with a stock of %d", b.left)
	case len(orders) < b.stock:
		return 0, fmt.Errorf("%d items are gone with no order", b.stock-len(orders))
	}
	return len(orders) - b.stock, nil
}
