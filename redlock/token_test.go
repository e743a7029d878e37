package redlock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// skewed returns three masters, of which the first two are an hour ahead. A client
// that reaches those two proposes tokens far above any other client's.
func skewed(t *testing.T, maxTTL time.Duration) *rig.Rig {
	r := rig.New(t, 3, maxTTL, testbed.WithSteppableClock())
	for _, m := range r.Masters[:2] {
		require.NoError(t, m.StepClock(time.Hour))
	}
	return r
}

// tokenFrom returns the token that a new client gets from just these masters.
func tokenFrom(t *testing.T, r *rig.Rig, masters ...int) int64 {
	t.Helper()
	c, _ := reaching(t, r, masters...)
	defer c.Close()
	return nextToken(t, c)
}

func TestTokenTakesOneRoundTripAndRises(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, recording)
	c, last := r.Client(patient), int64(0)
	for range 20 {
		token := nextToken(t, c)
		require.Greater(t, token, last)
		last = token
	}
	require.Less(t, last, int64(1)<<53)
	require.Equal(t, 20, timesRun(t, r.Masters[0], opAcquire))
	require.Zero(t, timesRun(t, r.Masters[0], opRaise))
}

func TestTokensRiseAcrossMajoritiesWithSkewedClocks(t *testing.T) {
	t.Parallel()
	r := skewed(t, longTTL)
	var last int64
	for _, majority := range [][]int{{0, 1}, {1, 2}, {0, 2}, {0, 2}, {1, 2}, {0, 1}, {0, 2}} {
		token := tokenFrom(t, r, majority...)
		require.Greater(t, token, last, "from masters %v", majority)
		last = token
	}
}

func TestAbandonedLowProposalLowersNoMark(t *testing.T) {
	t.Parallel()
	r := skewed(t, longTTL)
	high := tokenFrom(t, r, 0, 1)

	c, links := reaching(t, r, 1, 2)
	raises := []*testbed.Trap{links[1].HoldRequest(onWire(opRaise)), links[2].HoldRequest(onWire(opRaise))}
	abandon := abandonedLock(t, c)
	for _, raise := range raises {
		receiveFrom(t, raise.Sprung())
	}
	require.Error(t, abandon())
	require.Greater(t, tokenFrom(t, r, 1, 2), high)
}

func TestSecondTokenRoundCountsOnlyWhereTheVoteStands(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	onMasters(t, r.Masters, "hset", ledgerKey, "quorate:v1:floor", time.Now().Add(time.Hour).UnixMicro())
	c, links := linked(t, r, patient)
	raise := links[0].HoldRequest(onWire(opRaise))
	try := inBackground(func() error { return tryErr(t, c, job) })
	receiveFrom(t, raise.Sprung())

	// The vote expires early, and a rival takes the very token that is being raised.
	onMasters(t, r.Masters, "hdel", ledgerKey, job)
	onMasters(t, r.Masters, "del", job)
	nextToken(t, r.Client())
	raise.Release()
	requireVerdict(t, receiveFrom(t, try), redlock.ErrNoQuorum)
}

func TestAdmissionPutsAFloorUnderForgottenTokens(t *testing.T) {
	t.Parallel()
	r := skewed(t, shortTTL)
	high := tokenFrom(t, r, 0, 1)

	// Now only master 0 knows of that token, and cluster time is an hour below it.
	require.NoError(t, r.Masters[1].StepClock(-time.Hour))
	require.NoError(t, r.Masters[1].Restart(testbed.Empty))
	untilAllVote(t, connected(t, r.Client(patient)))
	require.Greater(t, tokenFrom(t, r, 1, 2), high)
}

func TestAdmissionPutsAFloorAtClusterTime(t *testing.T) {
	t.Parallel()
	r := skewed(t, shortTTL)
	high := tokenFrom(t, r, 0, 1)

	// No master knows of that token any more, and the next client proposes far less.
	onMasters(t, r.Masters, "flushall")
	admitter := r.Client(patient)
	untilAllVote(t, connected(t, admitter))
	require.Greater(t, tokenFrom(t, r, 1, 2), high)
}

func TestTokensRiseThoughASlowClockIsHalfOfThoseLeft(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, shortTTL, testbed.WithSteppableClock())
	// The two are ahead of this machine too, so that only their clocks can tell.
	for _, m := range r.Masters[1:] {
		require.NoError(t, m.StepClock(time.Minute))
	}
	high := tokenFrom(t, r, 1, 2)
	killMasters(t, r.Masters[2])
	restartMasters(t, testbed.Empty, r.Masters[1])
	require.Greater(t, nextToken(t, r.Client()), high)
}

func TestNoTokenRestsOnTheClocksOfAMinority(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 5, shortTTL, testbed.WithSteppableClock())
	for _, m := range r.Masters[:2] {
		require.NoError(t, m.StepClock(time.Minute))
	}
	earlier := tokenFrom(t, r, 0, 1, 2)
	killMasters(t, r.Masters[:2]...)
	restartMasters(t, testbed.Empty, r.Masters[2])
	require.Greater(t, nextToken(t, r.Client()), earlier)
}

func TestTokensRiseThoughALoneMasterComesBackWithASlowClock(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, shortTTL, testbed.WithSteppableClock())
	var events lastEvent
	c, links := linked(t, r, redlock.WithObserver(&events))
	events.await(t, "")
	links[0].Cut() // so it knows the clock, and not the token
	earlier := tokenFrom(t, r, 0)
	killMasters(t, r.Masters...)
	require.NoError(t, r.Masters[0].StepClock(-time.Minute))
	restartMasters(t, testbed.Empty, r.Masters[0])
	links[0].Heal()
	require.Greater(t, nextToken(t, c), earlier)
}

func TestClientsClockEntersNoToken(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 1, shortTTL, testbed.WithSteppableClock())
	require.NoError(t, r.Masters[0].StepClock(-time.Hour))
	require.WithinDuration(t, time.Now().Add(-time.Hour), time.UnixMicro(nextToken(t, r.Client())), time.Minute)
}
