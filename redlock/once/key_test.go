package once_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/redlock/once"
)

func TestReplicasWithinHalfAPeriodOfATickHaveItsKey(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	for tick, schedule := range map[string]struct{ period, offset time.Duration }{
		"2027-01-02T00:00:00Z":    {day, 0},
		"2027-01-02T12:00:00Z":    {day, 12 * time.Hour},
		"2027-01-01T23:00:00Z":    {day, -time.Hour},
		"2027-01-02T07:30:00Z":    {time.Hour, 30 * time.Minute},
		"2027-01-02T07:35:00Z":    {5 * time.Minute, 0},
		"2027-01-06T09:00:00Z":    {7 * day, 2*day + 9*time.Hour}, // a Wednesday
		"2027-01-02T07:35:00.25Z": {250 * time.Millisecond, 0},
	} {
		due, err := time.Parse(time.RFC3339, tick)
		require.NoError(t, err)
		keyAt := func(off time.Duration) string {
			return once.Key("mail", due.Add(off).In(time.FixedZone("Kathmandu", 20700)), schedule.period, schedule.offset)
		}
		almostHalf := schedule.period/2 - time.Millisecond
		for _, off := range []time.Duration{-almostHalf, -time.Millisecond, 0, almostHalf} {
			require.Equal(t, "mail:"+tick, keyAt(off))
		}
		require.NotEqual(t, keyAt(0), keyAt(schedule.period))
	}
	require.PanicsWithValue(t, "once.Key: the period is 0s, and must be positive", func() { once.Key("mail", time.Now(), 0, 0) })
}
