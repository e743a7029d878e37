package sim_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// crowd is many goroutines of one client, which make random calls on two names.
type crowd struct {
	*scene
	local *sim.Client
	holds history.Recorder
}

const (
	crowdSize, crowdCalls = 24, 6
	otherJob              = "other job"
	// crowdTrip is the longest round trip.
	crowdTrip = 4 * time.Millisecond
)

func TestCrowdInOneClientLeavesNothingBehind(t *testing.T) {
	for seed := range uint64(3 * defaultSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			config := sim.Config{Masters: 1 + 2*int(seed%2), MaxTTL: longTTL, Seed: seed}
			runSceneIn(t, config, func(t *testing.T, s *scene) {
				c, dice := &crowd{scene: s, local: s.client()}, s.Dice("crowd")
				for _, link := range c.local.Links() {
					link.Delay(dice.Between(0, crowdTrip/2))
				}
				rival := s.client()
				var callers sync.WaitGroup
				for i := range crowdSize + 2 {
					client, dice := c.local, s.Dice(fmt.Sprint("caller", i))
					if i >= crowdSize { // so that there are hand-offs too
						client = rival
					}
					callers.Go(func() {
						for range crowdCalls {
							c.call(client, dice)
						}
					})
				}
				if seed%3 != 0 {
					time.Sleep(dice.Between(0, 200*time.Millisecond))
					require.NoError(t, c.local.Client.Close())
				}
				callers.Wait()
				require.NotEmpty(t, c.holds.Holds())
				require.NoError(t, history.Check(c.holds.Holds()))
				c.requireNothingLeft(rival)
			})
		})
	}
}

func (c *crowd) call(client *sim.Client, dice sim.Dice) {
	q := request{names: []string{job}, kind: history.Exclusive, ttl: longTTL, wait: patience, manual: dice.OneIn(8)}
	if dice.OneIn(2) {
		q.kind = []history.Kind{history.Shared, history.Permit}[dice.IntN(2)]
	}
	if q.kind != history.Permit && dice.OneIn(4) {
		q.names = [][]string{{otherJob}, {job, otherJob}}[dice.IntN(2)]
	}
	if dice.OneIn(6) {
		q.ttl = longTTL / 2
	}
	if q.kind == history.Exclusive && dice.OneIn(10) {
		q.atLeast = crowdTrip
	}
	mode := exclusive
	if len(c.Masters()) == 1 && dice.OneIn(5) {
		mode = redlock.BestEffort()
	}
	label := []string{"a", "a", "a", "b"}[dice.IntN(4)]

	// Only a call with no limit of its own must get the name.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	limit := dice.Between(time.Microsecond, 80*time.Millisecond)
	switch dice.IntN(8) {
	case 0, 1, 2:
		q.wait = limit
	case 3, 4:
		defer time.AfterFunc(limit, cancel).Stop()
	case 5:
		q.wait, limit = 0, time.Second // a try
	default:
		limit = 0
	}

	hold := history.Hold{Names: q.names, Kind: q.kind, Limit: permits, Client: client.String(), Began: time.Now()}
	lease, err := client.Lock(ctx, q.names[0], append(q.options(), redlock.Label(label), mode)...)
	if limit > 0 {
		assert.Less(c.t, time.Since(hold.Began), limit+5*crowdTrip, "a call outstayed its limit: %v", err)
	}
	if err != nil {
		gaveUp := limit > 0 && (errors.Is(err, redlock.ErrHeld) || errors.Is(err, redlock.ErrNoQuorum))
		assert.True(c.t, gaveUp || errors.Is(err, redlock.ErrClosed), "%+v: %v", q, err)
		return
	}
	hold.Won, hold.Token = time.Now(), lease.Token()
	if lease.TTL() != ledger.HandOffLife || q.manual {
		assert.Equal(c.t, q.ttl, lease.TTL())
	}
	select {
	case <-time.After(dice.Between(0, 3*time.Millisecond)):
	case <-lease.Context().Done():
		assert.ErrorIs(c.t, lease.Err(), redlock.ErrClosed)
	}
	if dice.OneIn(4) {
		c.checkLabel(client, lease, label)
	}
	hold.Ended = time.Now()
	if lease.Err() == nil { // or else it ended at some earlier time
		c.holds.Add(hold)
	}
	if err := lease.Unlock(context.Background()); err != nil {
		assert.ErrorIs(c.t, err, redlock.ErrClosed)
	}
}

// checkLabel compares the label on the masters with the one that the call has asked for.
func (c *crowd) checkLabel(client *sim.Client, lease *redlock.Lease, label string) {
	info, err := client.Inspect(context.Background(), lease.Name())
	if lease.Err() != nil || !assert.NoError(c.t, err) {
		return
	}
	for _, holder := range info.Holders {
		if holder.Kind == redlock.KindExclusive {
			assert.Equal(c.t, label, holder.Label)
		}
	}
}

// requireNothingLeft looks long before any vote or ticket could have expired.
func (c *crowd) requireNothingLeft(rival *sim.Client) {
	time.Sleep(3 * crowdTrip)
	for _, name := range []string{job, otherJob} {
		info, err := rival.Inspect(c.context(), name)
		require.NoError(c.t, err)
		for _, view := range info.Masters {
			require.Equal(c.t, redlock.MasterView{Addr: view.Addr}, view, name)
		}
	}
	synctest.Wait()
	for _, client := range []*sim.Client{c.local, rival} {
		inside := reflect.ValueOf(client.Client).Elem()
		require.Zero(c.t, inside.FieldByName("engine").Elem().FieldByName("lines").Len(), "lines")
		require.Zero(c.t, inside.FieldByName("inboxes").FieldByName("open").Len(), "inboxes")
	}
	stacks := make([]byte, 1<<20)
	require.NotContains(c.t, string(stacks[:runtime.Stack(stacks, true)]), "internal/acquire.")
}
