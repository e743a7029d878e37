package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/testbed"
)

const (
	warmUpItem, saleItem = "warm-up", "item"
	usualWarmUp          = 100 // orders
)

type pair struct {
	lock  lockKind
	fault fault
}

// best runs each of the lock's variants, and returns the safest, and of those the fastest.
func (p pair) best(ctx context.Context, s settings, nginx string, progress io.Writer) (best result, err error) {
	if why := p.senseless(); why != "" {
		return result{Skipped: why}, nil
	}
	if s.charge && p.lock.noCharge != "" {
		return result{Skipped: p.lock.noCharge}, nil
	}
	for i, v := range p.lock.variants {
		r, err := (&sale{pair: p, variant: i, settings: s, nginx: nginx}).run(ctx)
		if err != nil {
			return result{}, err
		}
		if len(p.lock.variants) > 1 {
			fmt.Fprintf(progress, "%s: %d oversold, %.0f a second; ", v.note, r.Oversold, r.OrdersPerSecond)
		}
		if r.Note = v.note; i == 0 || r.beats(best) {
			best = r
		}
	}
	return best, nil
}

// sale is one run, on servers and shops of its own.
type sale struct {
	pair
	variant  int
	settings settings
	nginx    string // the program, or empty

	owner
	store      *testbed.Process // has the stock
	books      *testbed.Process // has the orders
	deployment deployment
	trap       *trap
	payments   payments
	shops      []shopProcess
	doors      []string // where buyers send their orders
	http       *http.Client
}

func (s *sale) run(ctx context.Context) (_ result, err error) {
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := s.open(ctx); err != nil {
		return result{}, err
	}
	warmUp := usualWarmUp
	if s.fault.name == noFault.name {
		warmUp = max(warmUp, s.lock.warmUp)
	}
	if _, err := s.newCrowd(warmUpItem, newTrap("")).buyAll(ctx, warmUp); err != nil {
		return result{}, fmt.Errorf("warming up: %w", err)
	}
	for _, link := range s.deployment.links {
		link.Cut()
	}

	var r result
	var purchases []purchase
	buyers := s.newCrowd(saleItem, s.trap)
	running, runCtx := errgroup.WithContext(ctx)
	running.Go(func() (err error) {
		purchases, err = buyers.buyAll(runCtx, s.settings.stock)
		return err
	})
	if s.fault.at != "" {
		running.Go(func() (err error) {
			r.Overtaken, err = s.inject(runCtx, buyers.firstSale)
			return err
		})
	}
	if s.fault.name == storeCrash.name {
		running.Go(func() error { return s.crashStore(runCtx, buyers) })
	}
	if err := running.Wait(); err != nil {
		return result{}, err
	}
	r.setTimes(purchases)
	r.Stock, r.Sold, r.Fenced = s.settings.stock, len(purchases), int(buyers.fenced.Load())
	if r.Oversold, err = s.audit(ctx, purchases); err != nil {
		return result{}, err
	}
	if s.settings.charge {
		r.Charged = true
		r.DoubleCharges, err = s.payments.doubleCharges(s.settings.stock)
	}
	return r, err
}

func (s *sale) open(ctx context.Context) (err error) {
	s.own(&s.deployment)
	if err := s.lock.deploy(ctx, &s.deployment, s.fault, s.settings.ttl); err != nil {
		return err
	}
	if s.store, err = testbed.Start(); err != nil {
		return err
	}
	s.own(s.store)
	if s.books, err = testbed.Start(); err != nil {
		return err
	}
	s.own(s.books)
	s.trap = newTrap(s.fault.at)
	trapServer := httptest.NewServer(s.trap)
	s.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: s.settings.buyers}}
	s.onClose(func() error {
		s.http.CloseIdleConnections()
		trapServer.Close()
		return nil
	})
	paymentsURL := s.startPayments()
	for i := range s.settings.shops {
		if err := s.startShop(ctx, shopConfig{
			Number: i, Lock: s.lock.name, Variant: s.variant, LockAddrs: s.deployment.addrs, PaymentsURL: paymentsURL,
			StoreAddr: s.store.Addr(), BooksAddr: s.books.Addr(), TrapURL: trapServer.URL, TTL: s.settings.ttl, Work: s.settings.work,
		}); err != nil {
			return err
		}
	}
	if s.doors = testbed.Addrs(s.shops); s.nginx != "" {
		return s.startNginx(ctx)
	}
	return nil
}

// startPayments returns the payment service's URL, or "" if the sale charges nothing.
func (s *sale) startPayments() string {
	if !s.settings.charge {
		return ""
	}
	server := httptest.NewServer(&s.payments)
	s.onClose(func() error {
		server.Close()
		return nil
	})
	return server.URL
}

// audit hands the records to the checker.
func (s *sale) audit(ctx context.Context, purchases []purchase) (oversold int, err error) {
	b := books{stock: s.settings.stock}
	for _, p := range purchases {
		b.confirmed = append(b.confirmed, p.order)
	}
	if b.orders, err = s.books.Admin().LRange(ctx, ordersKey(saleItem), 0, -1).Result(); err != nil {
		return 0, err
	}
	left, err := s.ask(ctx, http.MethodGet, "/stock/"+saleItem)
	if err != nil {
		return 0, err
	}
	if b.left, err = strconv.Atoi(left); err != nil {
		return 0, err
	}
	return b.oversold()
}

// patience is how long a sale may go without an order before it is given up.
func (s *sale) patience() time.Duration { return 30*time.Second + 4*s.settings.ttl }
