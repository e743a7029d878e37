package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/testbed"
)

const retryDelay = 10 * time.Millisecond

// purchase is an order that a shop confirmed.
type purchase struct {
	order   string
	latency time.Duration // from its first attempt
	at      time.Duration // since the sale opened
}

// crowd is the buyers of one item.
type crowd struct {
	sale *sale
	item string
	trap *trap
	gate sync.RWMutex // every attempt shares it, so whoever locks it has no order under way

	opened    time.Time
	watchdog  *time.Timer
	firstSale chan struct{} // closed by the first purchase
	halfSold  chan struct{}
	sold      atomic.Int64
	fenced    atomic.Int64           // attempts that the store refused as stale
	refusal   atomic.Pointer[string] // the latest, to explain a sale that is stuck
}

func (s *sale) newCrowd(item string, t *trap) *crowd {
	c := &crowd{sale: s, item: item, trap: t, firstSale: make(chan struct{}), halfSold: make(chan struct{})}
	c.refusal.Store(new("none"))
	return c
}

// buyAll stocks the item, and buys until every buyer has been told "sold out". A buyer
// whose write put stock back goes on buying, so none is left at the end.
func (c *crowd) buyAll(ctx context.Context, stock int) ([]purchase, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c.watchdog = time.AfterFunc(c.sale.patience(), func() {
		cancel(fmt.Errorf("nothing was sold for %v; the last refusal: %s", c.sale.patience(), *c.refusal.Load()))
	})
	defer c.watchdog.Stop()
	if _, err := c.sale.ask(ctx, http.MethodPut, fmt.Sprintf("/stock/%s/%d", c.item, stock)); err != nil {
		return nil, err
	}
	if err := testbed.Snapshot(ctx, c.sale.store); err != nil {
		return nil, err
	}
	c.opened = time.Now()
	bought := make([][]purchase, c.sale.settings.buyers)
	buyers, ctx := errgroup.WithContext(ctx)
	for i := range bought {
		buyers.Go(func() (err error) {
			bought[i], err = c.keepBuying(ctx, i)
			return err
		})
	}
	err := buyers.Wait()
	return slices.Concat(bought...), err
}

func (c *crowd) keepBuying(ctx context.Context, buyer int) (bought []purchase, err error) {
	door := c.sale.doors[buyer%len(c.sale.doors)]
	for began := time.Now(); ; {
		order := fmt.Sprintf("%d-%d", buyer, len(bought))
		status, body, err := c.attempt(ctx, door, order)
		if err != nil {
			return nil, err
		}
		switch status {
		case http.StatusCreated:
			now := time.Now()
			bought, began = append(bought, purchase{order, now.Sub(began), now.Sub(c.opened)}), now
			c.watchdog.Reset(c.sale.patience())
			c.noteSale()
		case http.StatusGone:
			return bought, nil
		case http.StatusConflict:
			c.fenced.Add(1)
			fallthrough
		case http.StatusServiceUnavailable:
			c.refusal.Store(&body)
			time.Sleep(retryDelay)
		default:
			return nil, fmt.Errorf("order %s: status %d: %s", order, status, body)
		}
	}
}

func (c *crowd) attempt(ctx context.Context, door, order string) (status int, body string, err error) {
	c.gate.RLock()
	defer c.gate.RUnlock()
	return c.sale.send(ctx, http.MethodPost, door, fmt.Sprintf("/orders/%s/%s?wait=%s", c.item, order, c.trap.wanted()))
}

func (c *crowd) noteSale() {
	switch c.sold.Add(1) {
	case 1:
		close(c.firstSale)
	case int64(c.sale.settings.stock / 2):
		close(c.halfSold)
	}
}

// ask makes a request of the first shop that must succeed.
func (s *sale) ask(ctx context.Context, method, path string) (string, error) {
	status, body, err := s.send(ctx, method, s.shops[0].Addr(), path)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s %s: %s", method, path, body)
	}
	return body, err
}

func (s *sale) send(ctx context.Context, method, addr, path string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+addr+path, nil)
	if err != nil {
		return 0, "", err
	}
	response, err := s.http.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, strings.TrimSpace(string(text)), err
}
