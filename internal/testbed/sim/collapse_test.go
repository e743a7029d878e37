package sim_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// sale is callers with a deadline that come at a fixed rate, and each do some work under one name.
type sale struct {
	*scene
	shops   []*sim.Client
	rate    int // of callers, a second
	options func(nth int) redlock.LockOption

	calls sync.WaitGroup
	made  int
}

const (
	saleTrip     = 20 * time.Millisecond
	saleWork     = 5 * time.Millisecond
	saleDeadline = 500 * time.Millisecond
)

func (s *scene) newSale(shops, rate int) *sale {
	sale := &sale{scene: s, rate: rate, options: func(int) redlock.LockOption { return exclusive }}
	for range shops {
		sale.shops = append(sale.shops, s.client())
	}
	for _, shop := range sale.shops {
		for _, link := range shop.Links() {
			link.Delay(saleTrip / 2)
		}
	}
	s.t.Cleanup(sale.calls.Wait)
	return sale
}

// run has callers come for a time. It returns how many came, and a count of those whose work is done in time.
func (s *sale) run(length time.Duration) (came int64, served *atomic.Int64) {
	served = new(atomic.Int64)
	random := rand.New(rand.NewPCG(uint64(s.made), 0))
	for end := time.Now().Add(length); time.Now().Before(end); came++ {
		s.made++
		shop, option := s.shops[random.IntN(len(s.shops))], s.options(s.made)
		s.calls.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), saleDeadline)
			defer cancel()
			_ = shop.Do(ctx, job, func(ctx context.Context) error { // a failure shows in the count
				time.Sleep(saleWork)
				if ctx.Err() == nil {
					served.Add(1)
				}
				return nil
			}, option)
		})
		time.Sleep(time.Second / time.Duration(s.rate))
	}
	return came, served
}

func TestOverloadedNameServesNearItsCapacity(t *testing.T) {
	const measured = 2 * time.Second
	permit := func(int) redlock.LockOption { return redlock.Permits(2) }
	labelled := func(nth int) redlock.LockOption { return redlock.Label(fmt.Sprint("order ", nth)) }
	for name, c := range map[string]struct {
		masters, shops int
		options        func(int) redlock.LockOption
		least          float64 // as a share of one round trip and the work for each hold
	}{
		"one client":                  {1, 1, nil, 0.9},
		"one client, three masters":   {3, 1, nil, 0.9},
		"five clients":                {1, 5, nil, 0.8},
		"fifty clients":               {1, 50, nil, 0.8},
		"five clients, three masters": {3, 5, nil, 0.7},
		"a client for each caller":    {1, 250, nil, 0.7},
		"a label for each caller":     {1, 5, labelled, 0.4},
		"two permits":                 {1, 5, permit, 0.4}, // a permit is woken, and then has to ask
	} {
		t.Run(name, func(t *testing.T) {
			runScene(t, c.masters, defaultMaxTTL, func(t *testing.T, s *scene) {
				sale := s.newSale(c.shops, 400)
				if c.options != nil {
					sale.options = c.options
				}
				sale.run(time.Second)
				_, served := sale.run(measured)
				sale.run(saleDeadline)
				sale.calls.Wait()
				share := float64(served.Load()) / float64(measured/(saleTrip+saleWork))
				t.Logf("%d served, %.2f of the limit", served.Load(), share)
				require.GreaterOrEqual(t, share, c.least)
			})
		})
	}
}

func TestFullServiceReturnsAfterOneLongHold(t *testing.T) {
	for _, shops := range []int{1, 20} {
		t.Run(fmt.Sprint(shops, " clients"), func(t *testing.T) {
			runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
				sale, slow := s.newSale(shops, 30), s.client()
				sale.run(time.Second)
				held := s.lock(slow, job)
				sale.run(time.Second)
				s.unlock(held)
				sale.run(2 * time.Second)
				came, served := sale.run(2 * time.Second)
				sale.calls.Wait()
				require.Equal(t, came, served.Load())
			})
		})
	}
}

func TestLateWaiterIsPassedOverButTakesANameThatNobodyWants(t *testing.T) {
	const patience, left = 300 * time.Millisecond, 10 * time.Millisecond
	for _, rivalled := range []string{"", "in its client", "in another"} {
		t.Run("with a rival "+rivalled, func(t *testing.T) {
			runLineScene(t, func(t *testing.T, s lineScene) {
				late, began := s.start(s.local, job, redlock.WaitAtMost(patience)), time.Now()
				time.Sleep(moment)
				winner := late
				if rivalled != "" {
					winner = s.start(map[string]*sim.Client{"in its client": s.local, "in another": s.rival}[rivalled], job)
				}
				time.Sleep(patience - left - time.Since(began))
				s.unlock(s.holder)
				winner.won()
				if winner != late {
					require.ErrorIs(t, late.wait(), redlock.ErrHeld)
				}
			})
		})
	}
}

func TestWaitersWhoseConnectionsAreGoneArePassedOverAtOnce(t *testing.T) {
	const dead = 30
	for name, opt := range map[string]redlock.LockOption{"that offer": exclusive, "that do not": redlock.ManualRenewal()} {
		t.Run(name, func(t *testing.T) {
			runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
				holder := s.lock(s.client(), job)
				var doomed []*sim.Client
				for i := range dead {
					doomed = append(doomed, s.client())
					s.queue(doomed[i], job, i+1, opt)
				}
				live := s.queue(s.client(), job, dead+1)
				for _, c := range doomed {
					c.Links()[0].Sever()
				}
				released := time.Now()
				s.unlock(holder)
				live.won()
				require.Less(t, time.Since(released), moment)
			})
		})
	}
}

func TestWaiterWhoseHandOffIsRevokedGetsTheName(t *testing.T) {
	runOffer(t, 1, func(t *testing.T, o *offer) {
		o.waiter.Links()[0].DelayMessages(time.Minute)
		o.unlock(o.held)
		handed := time.Now()
		_, err := o.holder.Revoke(o.context(), job)
		require.NoError(t, err)
		require.NoError(t, o.call.won().Err())
		require.Less(t, o.call.ended.Sub(handed), time.Second+3*shortestPoll, "one pause to find the tombstone, and one to ask again")
	})
}

func TestWaiterTakesANameAsSoonAsItsHoldAtLeastEnds(t *testing.T) {
	const atLeast = 100 * time.Millisecond
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		c, began := s.client(), time.Now()
		held := s.lock(s.client(), job, redlock.HoldAtLeast(atLeast))
		call := s.queue(c, job, 1)
		s.unlock(held)
		call.won()
		require.WithinRange(t, call.ended, began.Add(atLeast), began.Add(atLeast+2*moment))
	})
}
