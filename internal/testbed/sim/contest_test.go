package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

const (
	defaultMaxTTL = 10 * time.Second
	// heartbeat is time enough for a connected client to stamp a ledger that forgot.
	heartbeat = 700 * time.Millisecond
)

// challenge is a rival's Lock of the job, while a holder has a lease on it.
type challenge struct {
	call     *lockCall
	overlaps chan bool
}

func (s *scene) challenge(rival *sim.Client, held *redlock.Lease, opts ...redlock.LockOption) challenge {
	c := challenge{call: s.start(rival, job, opts...), overlaps: make(chan bool, 1)}
	go func() { c.overlaps <- c.call.wait() == nil && held.Err() == nil }()
	return c
}

// requireWinsAlone checks that the rival gets the name, and only once the holder's lease has ended.
func (c challenge) requireWinsAlone() {
	c.call.t.Helper()
	require.False(c.call.t, <-c.overlaps, "two holders")
	c.call.won()
}

// requireFails checks that the rival does not get the name.
func (c challenge) requireFails() {
	c.call.t.Helper()
	require.False(c.call.t, <-c.overlaps, "two holders")
	require.Error(c.call.t, c.call.wait())
}

// tryExtend goes on whatever the outcome, so that a test can show what a wrong one leads to.
func (s *scene) tryExtend(lease *redlock.Lease) {
	err := lease.Extend(s.context())
	s.Logf("Extend returns %v", err)
}

// contest is a holder with its vote on masters 0 and 1, which now reaches 0 and 2; and
// a rival that reaches 1 and 2. So the holder can renew only by a reclaim on 2.
type contest struct {
	*scene
	holder, rival *sim.Client
	lease         *redlock.Lease
	began         time.Time // the lease
}

func runContest(t *testing.T, script func(*testing.T, *contest)) {
	t.Helper()
	runScene(t, 3, defaultMaxTTL, func(t *testing.T, s *scene) {
		c := &contest{scene: s, holder: s.client(redlock.WithRoundTimeout(200 * time.Millisecond))}
		c.rival = s.NewClient("rival", redlock.WithRoundTimeout(defaultMaxTTL))
		c.rival.Links()[0].Sever()
		script(t, c)
	})
}

func (c *contest) hold(opts ...redlock.LockOption) {
	c.server(2).Set(job, moment/2)
	c.began = time.Now()
	c.lease = c.lock(c.holder, job, append(opts, redlock.WaitAtMost(0))...) // a try leaves no ticket
	c.holder.Links()[1].Sever()
}

// at sleeps until the lease is that old.
func (c *contest) at(age time.Duration) { time.Sleep(time.Until(c.began.Add(age))) }

// connectRival has the rival make its first look-ups.
func (c *contest) connectRival() { require.NoError(c.t, c.rival.Ready(c.context())) }

// straggle has the rival try once. It gets master 2's vote now, and master 1's after the delay.
func (c *contest) straggle(delay time.Duration) challenge {
	c.rival.Links()[1].DelayRequest(job, delay)
	try := c.challenge(c.rival, c.lease, redlock.WaitAtMost(0))
	time.Sleep(3 * moment)
	return try
}
