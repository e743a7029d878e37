package demo

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/server"
)

// checkoutTime lies between reading the stock and writing it back.
const checkoutTime = 40 * time.Millisecond

var errSoldOut = errors.New("sold out")

// sale is one item sold under one lease.
type sale struct {
	client   string
	token    int64
	validity time.Duration // left when the sale began
	votes    []string      // the masters that had the lease's vote
	left     int           // the stock that it wrote back
}

// shop is the resource. It is careless on purpose, and checks no token, so that
// only the lock keeps two clients from selling the same item.
type shop struct {
	mu    sync.Mutex // makes each read and write atomic, but not a sale
	stock int
	sales []sale
}

// sell reads the stock, takes its time, and writes back one less.
func (s *shop) sell(ctx context.Context, order sale) error {
	stock, _ := s.books()
	if stock == 0 {
		return errSoldOut
	}
	server.Sleep(ctx, checkoutTime)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	order.left = stock - 1
	s.stock, s.sales = order.left, append(s.sales, order)
	return nil
}

func (s *shop) books() (stock int, sales []sale) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stock, s.sales
}

// audit checks that exactly the stock was sold, under rising tokens.
func audit(stock int, sales []sale) error {
	switch {
	case len(sales) > stock:
		return fmt.Errorf("oversold: %d sales from a stock of %d", len(sales), stock)
	case len(sales) < stock:
		return fmt.Errorf("only %d of %d items were sold", len(sales), stock)
	}
	for i := 1; i < len(sales); i++ {
		if sales[i].token <= sales[i-1].token {
			return fmt.Errorf("the token of sale %d did not rise: %d came after %d", i+1, sales[i].token, sales[i-1].token)
		}
	}
	return nil
}
