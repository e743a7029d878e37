// Package servers starts what the locks run on, as processes on loopback.
package servers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
)

// Spec is a kind of deployment. Specs with one name are the same deployment.
type Spec struct {
	Name  string
	Start func(ctx context.Context, s *Set) error
}

// Set is a running deployment.
type Set struct {
	Addrs []string       // what clients connect to
	Nodes []testbed.Node // the Redis servers, if it has any
	owned []io.Closer
}

// Run starts a deployment. Quorate can lock on it at once, with its default MaxTTL.
func (spec Spec) Run(ctx context.Context) (*Set, error) {
	s := &Set{}
	if err := spec.Start(ctx, s); err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w", spec.Name, err), s.Close())
	}
	return s, nil
}

// Own has the set close c when it is closed.
func (s *Set) Own(c io.Closer) { s.owned = append(s.owned, c) }

// Close stops every server.
func (s *Set) Close() error { return testbed.CloseAll(s.owned) }

// Admit lets the Nodes, which must be masters that have just started, vote at once.
func (s *Set) Admit(ctx context.Context, layout ledger.Layout) error {
	for _, node := range s.Nodes {
		if err := fresh.SkipQuarantine(ctx, node.Admin(), layout, redlock.DefaultMaxTTL); err != nil {
			return err
		}
	}
	return nil
}

// Masters is n independent Redis masters.
func Masters(n int) Spec {
	name := fmt.Sprintf("%d masters", n)
	if n == 1 {
		name = "1 master"
	}
	return Spec{name, func(ctx context.Context, s *Set) error {
		started, err := testbed.StartN(n)
		for _, process := range started {
			s.Own(process)
			s.Addrs, s.Nodes = append(s.Addrs, process.Addr()), append(s.Nodes, process)
		}
		if err != nil {
			return err
		}
		return s.Admit(ctx, ledger.Layout{})
	}}
}

// With returns the spec with a further step after its start.
func (spec Spec) With(what string, step func(s *Set) error) Spec {
	return Spec{spec.Name + ", " + what, func(ctx context.Context, s *Set) error {
		if err := spec.Start(ctx, s); err != nil {
			return err
		}
		return step(s)
	}}
}

// TwoFrozen stops two of the servers with SIGSTOP.
func (spec Spec) TwoFrozen() Spec {
	return spec.With("two frozen", func(s *Set) error { return errors.Join(s.Nodes[0].Pause(), s.Nodes[1].Pause()) })
}

// TwoDead kills two of the servers.
func (spec Spec) TwoDead() Spec {
	return spec.With("two dead", func(s *Set) error { return errors.Join(s.Nodes[0].Kill(), s.Nodes[1].Kill()) })
}

// Delayed puts a proxy that adds a round-trip time before each server.
func (spec Spec) Delayed(roundTrip time.Duration) Spec {
	return spec.With(roundTrip.String()+" away", func(s *Set) error {
		for i, addr := range s.Addrs {
			proxy, err := testbed.NewProxy(addr)
			if err != nil {
				return err
			}
			s.Own(proxy)
			proxy.Delay(roundTrip)
			s.Addrs[i] = proxy.Addr()
		}
		return nil
	})
}
