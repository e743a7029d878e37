package clock

import "time"

// Drift is the largest share by which two clocks may disagree on the length of
// an interval.
type Drift float64

// DefaultDrift allows 1%, twenty times the rate at which NTP slews a clock.
const DefaultDrift Drift = 0.01

// granularity covers Redis's millisecond expiry, on both sides of an interval.
const granularity = 2 * time.Millisecond

// Over returns the allowance for an interval of the given length.
func (d Drift) Over(span time.Duration) time.Duration {
	return d.share(span) + granularity
}

func (d Drift) share(span time.Duration) time.Duration {
	return time.Duration(float64(span) * float64(d))
}

// ValidUntil returns the end of a lease whose votes were asked for at start. Each master began its TTL later
// than that, however slow the round was. Counted from the replies instead, a lease whose grants were delayed
// would go on after its votes had expired. The allowance is for a master whose clock runs fast.
func (d Drift) ValidUntil(start time.Time, ttl time.Duration) time.Time {
	return start.Add(ttl - d.Over(ttl))
}

// Quarantine returns how long it takes until every vote given so far has run out. The allowance is added here,
// because the clock that times the wait may run faster than a holder's.
func (d Drift) Quarantine(maxTTL time.Duration) time.Duration {
	return maxTTL + d.Over(maxTTL)
}

// Left returns the time from now to until, by the monotonic or the wall clock,
// whichever has less. The monotonic clock stands still while a machine is suspended,
// and the wall clock can be set back; so each may end a lease, and neither extend it.
func Left(now, until time.Time) time.Duration {
	return min(until.Sub(now), until.Round(0).Sub(now.Round(0)))
}

// Passed reports whether no time is Left.
func Passed(now, until time.Time) bool { return Left(now, until) <= 0 }
