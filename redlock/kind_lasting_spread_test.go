package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestHoldAtLeastReachesEveryMasterThatAnswers(t *testing.T) {
	t.Parallel()
	runAndExit := func(t *testing.T, r *rig.Rig, c *redlock.Client, work func()) {
		require.NoError(t, c.Do(rig.Context(t), job, func(context.Context) error {
			work()
			return nil
		}, redlock.HoldAtLeast(time.Hour)))
		require.NoError(t, c.Close())
		for i, m := range r.Masters {
			require.Greater(t, m.Admin().PTTL(t.Context(), job).Val(), time.Hour-time.Minute, "master %d", i)
		}
	}
	t.Run("one is far away", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t, 3, redlock.DefaultMaxTTL)
		c, links := r.Proxied()
		links[2].Delay(50 * time.Millisecond)
		runAndExit(t, r, c, func() {})
	})
	t.Run("one has a rival's try in the way", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t, 3, redlock.DefaultMaxTTL)
		rival := r.Masters[2].Admin()
		require.NoError(t, rival.Set(t.Context(), job, "a rival's", longTTL).Err())
		runAndExit(t, r, r.Client(), func() { require.NoError(t, rival.PExpire(t.Context(), job, 50*time.Millisecond).Err()) })
	})
}

func TestRevokeReachesALeaseThatIsResumedMeanwhile(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	lease := mustLock(t, r.Client(), job)
	untilTaken(t, r.Masters...)
	detached := mustDetach(t, lease)

	operator, links := linked(t, r, patient)
	var traps []*testbed.Trap
	for _, link := range links {
		traps = append(traps, link.HoldRequest(onWire("V001")))
	}
	revoked := inBackground(func() error {
		_, err := operator.Revoke(rig.Context(t), job)
		return err
	})
	receiveFrom(t, traps[0].Sprung())
	resumed, err := r.Client().Resume(rig.Context(t), detached)
	require.NoError(t, err)
	eachLink(links, (*testbed.Proxy).Heal)

	pollUntil(t, "the resumed lease is revoked", func() bool { return resumed.Extend(t.Context()) != nil })
	requireVerdict(t, resumed.Unlock(t.Context()), redlock.ErrLost)
	require.NoError(t, receiveFrom(t, revoked))
}

func TestResumeThatIsCutShortIsNotCalledLost(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	holder, _ := reaching(t, r, 0, 1)
	detached := mustDetach(t, mustLock(t, holder, job))
	c, links := linked(t, r, patient)
	links[1].Blackhole()
	ctx, cancel := context.WithTimeout(t.Context(), shortTTL)
	defer cancel()
	_, err := c.Resume(ctx, detached)
	requireVerdict(t, err, redlock.ErrNoQuorum, context.DeadlineExceeded)
}
