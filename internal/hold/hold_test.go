package hold

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
)

const (
	ms    = time.Millisecond
	ttl   = 900 * ms
	drift = clock.Drift(0.1)
	// validFor is the TTL less its drift.
	validFor = 808 * ms
)

// step is one event of a scenario, at a time after the grant, and what must follow.
type step struct {
	at    time.Duration
	event func(h *Hold, now time.Time) Effects
	want  Effects
	state State
}

func look(h *Hold, now time.Time) Effects    { return h.Look(now) }
func tick(h *Hold, now time.Time) Effects    { return h.Tick(now, false) }
func slow(h *Hold, now time.Time) Effects    { return h.Tick(now, true) }
func release(h *Hold, now time.Time) Effects { return h.Release(now) }
func closing(h *Hold, _ time.Time) Effects   { return h.Close() }
func abandon(h *Hold, _ time.Time) Effects   { return h.Abandon() }
func suspend(h *Hold, _ time.Time) Effects   { return h.Lose(Suspended) }
func refused(h *Hold, now time.Time) Effects { return h.Renewed(now, Renewal{Refused: true}) }
func failed(h *Hold, now time.Time) Effects  { return h.Renewed(now, Renewal{}) }

func skip(h *Hold, now time.Time) Effects { return h.Shorten(now, 200*ms) }

func enter(guarded bool) func(*Hold, time.Time) Effects {
	return func(h *Hold, _ time.Time) Effects {
		h.Enter(guarded)
		return Effects{}
	}
}

func leave(guarded bool) func(*Hold, time.Time) Effects {
	return func(h *Hold, _ time.Time) Effects { return h.Leave(guarded) }
}

// handOver releases the hold where it may not be handed over.
func handOver(h *Hold, now time.Time) Effects {
	effects, ok := h.HandOver(now)
	if !ok {
		return h.Release(now)
	}
	h.Enter(false)
	return effects
}

func grantAt(start time.Time, allowed time.Duration) Grant {
	return Grant{Start: start, Until: drift.ValidUntil(start, allowed), TTL: allowed}
}

// won is a renewal that has taken so long.
func won(took time.Duration, byHolder bool) func(*Hold, time.Time) Effects {
	return func(h *Hold, now time.Time) Effects {
		return h.Renewed(now, Renewal{Won: true, Grant: grantAt(now.Add(-took), ttl), ByHolder: byHolder})
	}
}

var (
	nothing    = Effects{}
	renew      = Effects{Renew: true, Reschedule: true}
	reschedule = Effects{Reschedule: true}
	unused     = Effects{Unused: true}
	released   = Effects{Gone: true, Release: true}
	expired    = Effects{End: Expired}
)

func TestScenarios(t *testing.T) {
	for name, c := range map[string]struct {
		terms   Terms
		allowed time.Duration // the TTL, unless set
		steps   []step
	}{
		"validity ends a drift before the TTL, and the vote goes back": {steps: []step{
			{validFor - 1, look, nothing, Held}, {validFor, look, expired, Lost},
			{validFor, tick, unused, Lost}, {validFor, release, released, Gone}, {ttl, leave(false), nothing, Gone},
		}},
		"a renewal counts from its start": {steps: []step{
			{299 * ms, tick, reschedule, Held}, {300 * ms, tick, renew, Held}, {500 * ms, won(200*ms, false), reschedule, Held},
			{300*ms + validFor - 1, look, nothing, Held}, {300*ms + validFor, look, expired, Lost},
		}},
		"a renewal that is answered too late revives nothing": {steps: []step{
			{300 * ms, tick, renew, Held}, {validFor, won(ms, false), expired, Lost}, {validFor + ms, won(ms, true), nothing, Lost},
		}},
		"a failed renewal is repeated soon, and a slow one is not": {steps: []step{
			{300 * ms, tick, renew, Held}, {310 * ms, failed, reschedule, Held}, {355 * ms, tick, renew, Held}, {505 * ms, slow, reschedule, Held},
		}},
		"a refused hold keeps its vote while its holder may be at work": {steps: []step{
			{300 * ms, refused, Effects{End: Refused, Reschedule: true}, Lost}, {600 * ms, tick, reschedule, Lost},
			{700 * ms, leave(false), unused, Lost},
		}},
		"a skip ends the leases sooner, and the vote stays as long as was promised": {steps: []step{
			{ms, skip, reschedule, Held}, {100 * ms, tick, renew, Held}, {validFor - 200*ms - 1, look, nothing, Held},
			{validFor - 200*ms, look, expired, Lost}, {validFor - 1, tick, reschedule, Lost}, {validFor, tick, unused, Lost},
		}},
		"a manual hold makes up for a skip": {terms: Terms{Manual: true}, steps: []step{
			{ms, skip, reschedule, Held}, {100 * ms, tick, renew, Held}, {100 * ms, won(0, false), reschedule, Held},
			{validFor - 1, look, nothing, Held}, {validFor, look, expired, Lost},
		}},
		"a suspension is final": {steps: []step{
			{ms, suspend, Effects{End: Suspended}, Lost}, {2 * ms, won(0, true), nothing, Lost}, {3 * ms, suspend, nothing, Lost},
		}},
		"AtMost ends a hold, and its renewal": {terms: Terms{AtMost: 500 * ms}, steps: []step{
			{300 * ms, tick, reschedule, Held}, {500 * ms, tick, Effects{End: CutOff, Unused: true}, Lost},
		}},
		"a manual hold lasts a TTL from its last Extend": {terms: Terms{Manual: true}, steps: []step{
			{300 * ms, tick, reschedule, Held}, {400 * ms, won(0, true), reschedule, Held},
			{400*ms + validFor - 1, look, nothing, Held}, {400*ms + validFor, look, expired, Lost},
		}},
		"a manual hold that was cut short is renewed until its TTL": {terms: Terms{Manual: true}, allowed: 300 * ms, steps: []step{
			{100 * ms, tick, renew, Held}, {100 * ms, won(0, false), reschedule, Held}, {400 * ms, tick, reschedule, Held}, {validFor, look, expired, Lost},
		}},
		"Close waits for a guarded lease alone": {steps: []step{
			{0, enter(true), nothing, Held}, {0, enter(false), nothing, Held}, {ms, closing, Effects{End: Closed}, Draining},
			{ms, leave(false), nothing, Draining}, {ms, leave(true), unused, Draining},
		}},
		"a hold that drains is renewed until it is lost": {steps: []step{
			{0, enter(true), nothing, Held}, {ms, closing, Effects{End: Closed}, Draining}, {300 * ms, tick, renew, Draining},
			{300 * ms, won(0, false), reschedule, Draining}, {validFor, look, nothing, Draining},
			{300*ms + validFor, won(ms, false), nothing, Closing}, {300*ms + validFor, tick, unused, Closing},
		}},
		"a lost hold is not renewed for Close": {steps: []step{
			{0, enter(true), nothing, Held}, {ms, suspend, Effects{End: Suspended}, Lost}, {ms, closing, nothing, Closing},
			{300 * ms, tick, reschedule, Closing}, {400 * ms, leave(true), unused, Closing},
		}},
		"Close releases a hold that no Do has": {steps: []step{{ms, closing, Effects{End: Closed, Unused: true}, Draining}}},
		"an abandoned hold is not released": {steps: []step{
			{ms, abandon, Effects{Gone: true}, Gone}, {ms, closing, nothing, Gone}, {ttl, tick, nothing, Gone}, {ttl, abandon, nothing, Gone},
		}},
		"hand-over ends with the spare tokens": {steps: []step{
			{0, handOver, reschedule, Held}, {0, handOver, nothing, Held}, {0, handOver, released, Gone},
		}},
		"hand-over ends with its window": {steps: []step{{HandOverWindow, handOver, released, Gone}}},
		"a lost hold is not handed over": {steps: []step{{0, suspend, Effects{End: Suspended}, Lost}, {0, handOver, released, Gone}}},
		"AtLeast beyond the TTL is spread": {terms: Terms{AtLeast: time.Hour}, steps: []step{
			{ms, release, Effects{Gone: true, Release: true, Spread: true}, Gone},
		}},
		"but not once validity has ended": {terms: Terms{AtLeast: time.Hour}, steps: []step{{validFor, release, released, Gone}}},
	} {
		t.Run(name, func(t *testing.T) {
			start := time.Now()
			c.terms.TTL = ttl
			if c.allowed == 0 {
				c.allowed = ttl
			}
			h, inTime := New(c.terms, drift, grantAt(start, c.allowed), 2, start)
			require.True(t, inTime)
			h.Enter(false)
			h.Deliver()
			for i, s := range c.steps {
				require.Equal(t, s.want, s.event(&h, start.Add(s.at)), "step %d", i)
				require.Equal(t, s.state, h.state, "step %d", i)
			}
		})
	}
}

func TestGrantThatComesTooLateIsNoHold(t *testing.T) {
	start := time.Now()
	_, inTime := New(Terms{TTL: ttl}, drift, grantAt(start, ttl), 0, start.Add(validFor))
	require.False(t, inTime)
}
