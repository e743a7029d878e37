package sim_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/redlock"
)

// opRenew is how the renewal of one name begins on the wire.
const opRenew = "n001"

func TestNoRenewalFollowsAnUnlock(t *testing.T) {
	const ttl, leases = 300 * time.Millisecond, 60
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		c, server := s.client(), s.server(0)
		server.Record()
		var holders sync.WaitGroup
		for i := range leases {
			lease := s.start(c, numbered(i), redlock.TTL(ttl)).won()
			holders.Go(func() {
				// Half unlock at once, and half at about the instant of the first renewal.
				time.Sleep(time.Duration(i%2) * (ttl/3 - time.Duration(i)*50*time.Microsecond))
				assert.NoError(t, lease.Unlock(t.Context()))
			})
		}
		holders.Wait()
		renewals := timesRun(server, opRenew)
		require.Positive(t, renewals, "no unlock came just after a renewal")
		for i := range leases {
			require.False(t, server.Has(numbered(i)))
		}

		time.Sleep(ttl)
		require.Equal(t, renewals, timesRun(server, opRenew))
	})
}

func TestNoSecondRenewalIsSentWhileTheMastersAreOnlySlow(t *testing.T) {
	const ttl = 3 * time.Second
	runScene(t, 1, ttl, func(t *testing.T, s *scene) {
		c := s.client(redlock.WithRoundTimeout(patience))
		lease := s.lock(c, job)
		until := lease.Until()
		s.server(0).Record()
		c.Links()[0].DelayReply(job, ttl/5) // the watchdog looks again after a sixth

		time.Sleep(ttl/3 + ttl/5 + moment)
		require.Equal(t, 1, timesRun(s.server(0), opRenew))
		require.True(t, lease.Until().After(until), "the slow renewal counts")
	})
}
