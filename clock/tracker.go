package clock

import (
	"slices"
	"time"
)

// Sample is one reading of a master's clock. Sent and Received are on the local
// monotonic clock, from any fixed origin; the others count from the Unix epoch.
type Sample struct {
	Sent, Received time.Duration
	Master         time.Duration // read at some instant between Sent and Received
	Wall           time.Duration // the local wall clock at Received
}

// Step is a jump of a master's clock against the local monotonic clock.
type Step struct {
	Size time.Duration // an estimate; it is negative for a step back
	// AtMost is how far the clock may have jumped, given the drift and the samples' delays. It is positive for
	// a step either way.
	AtMost time.Duration
	// Shared is set if the local wall clock jumped as far ahead. Then it may be the
	// monotonic clock that stood still, because this machine was suspended.
	Shared bool
}

// Tracker follows the offset of one master's clock from the local monotonic
// clock. The zero value has seen nothing.
type Tracker struct {
	started bool
	// The true offset lay in [low, high] during the sample sent at sent. A slow reply gives wide bounds, which
	// could hide a step. So the bounds of earlier samples carry over, and narrow them.
	low, high, sent time.Duration
	// estimate is in [low, high]. It starts at low and moves only when it must. Tokens are proposed from it, so
	// if each better sample could set it back, more proposals would fall below the last token.
	estimate   time.Duration
	wallOffset time.Duration
}

// Observe takes the next sample, and reports a step if no drift explains it.
//
// The master read its clock at some instant between Sent and Received, so a sample only bounds the offset.
// There has been a step if the new bounds and the old ones cannot be made to meet by the drift in between.
func (t *Tracker) Observe(s Sample, drift Drift) (Step, bool) {
	before := *t
	low, high := s.Master-s.Received, s.Master-s.Sent
	*t = Tracker{started: true, low: low, high: high, sent: s.Sent, estimate: low, wallOffset: s.Wall - s.Received}
	if !before.started {
		return Step{}, false
	}

	allowed := drift.share(s.Received - before.sent)
	least, most := low-before.high-allowed, high-before.low+allowed
	if least > granularity || most < -granularity {
		ownJump := t.wallOffset - before.wallOffset
		shared := ownJump > granularity && ownJump >= least-granularity && ownJump <= most+granularity
		return Step{Size: t.estimate - before.estimate, AtMost: max(most, -least) + granularity, Shared: shared}, true
	}
	if least <= 0 && most >= 0 {
		t.low, t.high = max(low, before.low-allowed), min(high, before.high+allowed)
	}
	t.estimate = min(max(before.estimate, t.low), t.high)
	return Step{}, false
}

// Offset returns what to add to the monotonic clock to get the master's time.
func (t *Tracker) Offset() time.Duration { return t.estimate }

// AheadOf returns the most that the master's clock was ahead of another's, at their last samples.
func (t *Tracker) AheadOf(other *Tracker) time.Duration { return t.high - other.low }

// Median returns the offset of cluster time, which is the latest time that a majority of the masters' clocks
// has reached. That is the median of their offsets, or the lower one of an even number. It sorts offsets, which
// must not be empty.
func Median(offsets []time.Duration) time.Duration {
	slices.Sort(offsets)
	return offsets[(len(offsets)-1)/2]
}
