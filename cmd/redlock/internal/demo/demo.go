// Package demo sells a limited stock under a lock while masters fail, tells what
// happens, and checks the result.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
)

const (
	masterCount, clientCount = 5, 4
	initialStock             = 100
	lockName                 = "stock"
	// maxTTL is short, so that a whole quarantine fits into the demo.
	maxTTL = 2 * time.Second
	// timeLimit ends a demo that is stuck, and spares one on a busy machine.
	timeLimit = 3 * time.Minute
)

type demo struct {
	narrator
	servers []node
	watcher *redlock.Client // takes no lock
	shop    shop
	acts    int // begun so far
	// pace keeps the clients from selling out before every fault has been shown:
	// a sale takes one value from it.
	pace chan struct{}
}

// Run runs the demo. It returns nil only if exactly the stock was sold, and leaves
// nothing running.
func Run(ctx context.Context, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("the demo did not finish in %v", timeLimit))
	defer cancel()
	servers, kind, err := startServers()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, testbed.CloseAll(servers)) }()
	for _, s := range servers {
		if err := s.skipQuarantine(ctx); err != nil {
			return err
		}
	}
	d := &demo{
		narrator: narrator{out: out, began: time.Now(), addrs: testbed.Addrs(servers)},
		servers:  servers, shop: shop{stock: initialStock}, pace: make(chan struct{}, initialStock+clientCount),
	}
	d.watcher, err = d.dial(ctx)
	if err != nil {
		return err
	}
	defer d.watcher.Close()

	d.introduce(kind)
	if err := d.trade(ctx); err != nil {
		return err
	}
	return d.conclude(d.shop.books())
}

func (d *demo) dial(ctx context.Context) (*redlock.Client, error) {
	return redlock.Dial(ctx, d.addrs, redlock.WithMaxTTL(maxTTL), redlock.WithLogger(slog.New(slog.DiscardHandler)))
}

// trade runs the clients and the faults side by side, until all is sold or one fails.
func (d *demo) trade(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var clients sync.WaitGroup
	for i := range clientCount {
		clients.Go(func() {
			if err := d.buy(ctx, string(rune('A'+i))); err != nil {
				fail(err)
			}
		})
	}
	if err := d.play(ctx); err != nil {
		fail(err)
	}
	clients.Wait()
	return context.Cause(ctx)
}

// buy is one client, which competes for the lock until the shop is sold out.
func (d *demo) buy(ctx context.Context, name string) error {
	client, err := d.dial(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		select {
		case <-d.pace:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		for err = redlock.ErrLost; errors.Is(err, redlock.ErrLost) && !errors.Is(err, errSoldOut); {
			err = client.Do(ctx, lockName, func(ctx context.Context) error { return d.shop.sell(ctx, order(ctx, client, name)) })
		}
		if errors.Is(err, errSoldOut) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// order describes the lease that ctx comes from.
func order(ctx context.Context, client *redlock.Client, name string) sale {
	lease, _ := redlock.FromContext(ctx)
	s := sale{client: name, token: lease.Token(), validity: time.Until(lease.Until())}
	info, _ := client.Inspect(ctx, lockName) // without an answer, no votes are shown
	for _, holder := range info.Holders {
		if holder.Token == s.token {
			s.votes = holder.Masters
		}
	}
	return s
}
