package sim_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// rush is four times as many callers as one name can serve.
type rush struct {
	masters, shops int
	trip           time.Duration
	deadlines      []time.Duration      // which the callers take in turn
	kinds          []redlock.LockOption // likewise
	least          float64              // to be served, as a share of one round trip and the work for each hold
}

func (r rush) served(s *scene) float64 {
	const warmUp, measured, overload = 60, 40, 4 // the first two count holds
	work := r.trip / 10
	hold := r.trip + work
	var shops []*sim.Client
	for i := range r.shops {
		shop := s.NewClient(fmt.Sprint("shop", i))
		for _, link := range shop.Links() {
			link.Delay(r.trip / 2)
		}
		require.NoError(s.t, shop.Ready(s.context()))
		shops = append(shops, shop)
	}

	var calls sync.WaitGroup
	var served atomic.Int64
	dice, from := s.Dice("shops"), time.Now().Add(warmUp*hold)
	for nth := range (warmUp + measured) * overload {
		shop := shops[dice.IntN(len(shops))]
		calls.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), r.deadlines[nth%len(r.deadlines)])
			defer cancel()
			_ = shop.Do(ctx, job, func(ctx context.Context) error { // a failure shows in the count
				time.Sleep(work)
				if since := time.Since(from); ctx.Err() == nil && since > 0 && since < measured*hold {
					served.Add(1)
				}
				return nil
			}, r.kinds[nth%len(r.kinds)])
		})
		time.Sleep(hold / overload)
	}
	calls.Wait()
	return float64(served.Load()) / measured
}

func TestOverloadedNameServesCallersWithLittleTime(t *testing.T) {
	const ms = time.Millisecond
	writers, mixed := []redlock.LockOption{exclusive}, []redlock.LockOption{exclusive, exclusive, redlock.Shared()}
	permits := []redlock.LockOption{redlock.Permits(2)}
	for name, r := range map[string]rush{
		"three trips, one client":       {1, 1, 100 * ms, []time.Duration{300 * ms}, writers, 0.8},
		"three trips, five clients":     {1, 5, 100 * ms, []time.Duration{300 * ms}, writers, 0.6},
		"three trips, forty clients":    {1, 40, 100 * ms, []time.Duration{300 * ms}, writers, 0.45},
		"three trips, three masters":    {3, 10, 100 * ms, []time.Duration{300 * ms}, writers, 0.5},
		"two trips":                     {1, 40, 100 * ms, []time.Duration{200 * ms}, writers, 0.3},
		"four trips":                    {1, 40, 100 * ms, []time.Duration{400 * ms}, writers, 0.55},
		"10 ms, five clients":           {1, 5, 2 * ms, []time.Duration{10 * ms}, writers, 0.6},
		"10 ms, forty clients":          {1, 40, 2 * ms, []time.Duration{10 * ms}, writers, 0.6},
		"mixed deadlines":               {1, 10, 20 * ms, []time.Duration{50 * ms, 300 * ms, 100 * ms}, writers, 0.7},
		"readers and writers":           {1, 10, 20 * ms, []time.Duration{300 * ms}, mixed, 0.4},
		"readers and writers, far away": {1, 10, 100 * ms, []time.Duration{300 * ms}, mixed, 0.4},
		"permits, far away":             {1, 10, 100 * ms, []time.Duration{300 * ms}, permits, 0.5},
	} {
		t.Run(name, func(t *testing.T) {
			runScene(t, r.masters, longTTL, func(t *testing.T, s *scene) {
				share := r.served(s)
				t.Logf("%.2f of the limit", share)
				require.GreaterOrEqual(t, share, r.least)
			})
		})
	}
}

func TestShortWaitGetsItsTurnAmongPatientCallers(t *testing.T) {
	const wait, work = 20 * time.Millisecond, 200 * time.Microsecond
	for _, where := range []string{"in their client", "in another"} {
		t.Run(where, func(t *testing.T) {
			runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
				patient := s.client()
				hasty := map[string]*sim.Client{"in their client": patient, "in another": s.client()}[where]
				var loops sync.WaitGroup
				defer loops.Wait()
				ctx, end := s.context(), time.Now().Add(6*wait)
				for range 3 {
					loops.Go(func() {
						for time.Now().Before(end) {
							assert.NoError(t, patient.Do(ctx, job, func(context.Context) error { time.Sleep(work); return nil }))
						}
					})
				}
				for range 3 {
					time.Sleep(wait / 2)
					s.unlock(s.start(hasty, job, redlock.WaitAtMost(wait)).won())
				}
			})
		})
	}
}

// Some callers say "for ever" with a date that no Duration reaches.
func TestWaiterWhoseDeadlineIsCenturiesAwayHasItsPlace(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		ctx, cancel := context.WithDeadline(t.Context(), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
		defer cancel()
		holder := s.client()
		lease := s.lock(holder, job)
		waiter, result := s.client(), make(chan error, 1)
		go func() { result <- waiter.Do(ctx, job, func(context.Context) error { return nil }) }()
		time.Sleep(time.Second)
		s.requireWaiters(holder, job, 1)
		s.unlock(lease)
		time.Sleep(moment)
		require.Len(t, result, 1)
		require.NoError(t, <-result)
	})
}
