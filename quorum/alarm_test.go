package quorum_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/quorum"
)

const longestDoze = 5 * time.Millisecond

func TestDozeEndsWithTheSeal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var alarm quorum.Alarm
		round, start := open(1, quorum.UntilDecided{}, nil), time.Now()
		time.AfterFunc(time.Millisecond, func() { round.Cast(0, ballot{Vote: quorum.Yes}) })
		require.True(t, round.Doze(&alarm))
		require.Equal(t, time.Millisecond, time.Since(start))
	})
}

// The rounds begin before, at and after the instants at which the alarm rings.
func TestOneAlarmWakesEveryOpenRoundAndSealsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var alarm quorum.Alarm
		var askers sync.WaitGroup
		for i := range 100 {
			askers.Go(func() {
				time.Sleep(time.Duration(i/4) * time.Millisecond)
				round, start := open(3, quorum.UntilDecided{}, nil), time.Now()
				round.Cast(0, ballot{Vote: quorum.Yes})
				assert.False(t, round.Doze(&alarm))
				assert.LessOrEqual(t, time.Since(start), longestDoze)

				time.AfterFunc(time.Second, func() { round.Cast(1, ballot{Vote: quorum.Yes}) })
				assert.Equal(t, quorum.Won, round.Wait(t.Context(), time.Hour))
			})
		}
		askers.Wait()
	})
}

// Nobody takes the alarm's signal to a round that was sealed first.
func TestSealedRoundsDoNotHoldUpTheAlarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var alarm quorum.Alarm
		woken := make(chan bool)
		go func() { woken <- open(1, quorum.UntilDecided{}, nil).Doze(&alarm) }()
		synctest.Wait()
		sealed := open(1, quorum.UntilDecided{}, nil)
		time.AfterFunc(time.Millisecond, func() { sealed.Cast(0, ballot{Vote: quorum.No}) })
		require.True(t, sealed.Doze(&alarm))
		require.False(t, <-woken)
	})
}
