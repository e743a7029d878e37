package once

import (
	"fmt"
	"time"
)

// Key names the tick of a schedule that is nearest to now, such as "mail:2027-01-02T02:30:00Z".
// Replicas agree on it while each fires within half a period of that tick, early or late. Cutting
// the time off, as formatting a date does, would give a clock that is 1 ms behind the tick before.
//
// The ticks are a period apart, and one is at offset after midnight UTC; for a period of a week,
// after Monday's. So a job that is due each day at 02:30 UTC has 24 h and 2 h 30 min. The offset
// need not be exact, and summer time does a daily job no harm. But if it is wrong by half a period,
// replicas disagree, and a late one takes the next tick's key.
//
// The period should divide a day or be a week, since no offset describes another schedule. The
// schedule must also really have that period. Cron's */45 fires at :45 and again at :00, and if two
// runs get one key, the second is skipped.
//
// For an empty name the key is empty too, and [Do] refuses it. Jobs that all lack a name would
// otherwise skip each other.
//
// Key panics if the period is not positive, as [time.NewTicker] does.
func Key(name string, now time.Time, period, offset time.Duration) string {
	if period <= 0 {
		panic(fmt.Sprintf("once.Key: the period is %v, and must be positive", period))
	}
	if name == "" {
		return ""
	}
	tick := now.Add(-offset).Round(period).Add(offset)
	return name + ":" + tick.UTC().Format(time.RFC3339Nano)
}
