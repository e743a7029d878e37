package search

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/safety"
)

// moment is when a fault strikes.
type moment struct {
	choice
	await func()
}

// pauses lie on either side of the protocol's own times: the pause between look-ups, and the window.
var pauses = []time.Duration{time.Millisecond, 300 * time.Millisecond, 2 * time.Second, safety.DeposedWithin + time.Second}

// moments returns those that may come next: a pause after the last fault, the end of the
// quarantines, or while a request or its reply is on the way.
func (r *run) moments() (moments []moment) {
	if r.steps > 0 {
		for _, pause := range pauses {
			weight := 4
			if r.world.hasty && pause < time.Second {
				weight = 12
			}
			moments = append(moments, moment{choice{pause.String(), weight}, func() { r.pauseBeforeAFault(pause) }})
		}
	}
	if len(r.lists) > 1 {
		moments = append(moments, moment{choice{"dropped", 8}, func() { r.pauseBeforeAFault(r.noteLife()) }})
	}
	if r.isUnsettled() {
		moments = append(moments, moment{choice{"settled", 6}, func() {
			time.Sleep(safety.LookAgainAt)
			r.awaitAdmissions()
			r.pauseBeforeAFault(r.dice.Between(0, time.Second))
		}})
	}
	for _, q := range r.expectedRequests() {
		patience := r.longestTTL
		if q == admission {
			patience = r.longestQuarantine()
		}
		await := func(in phase) {
			r.load.takeLeases(&r.load.beforeAFault)
			r.traffic.await(q, in, patience)
		}
		moments = append(moments,
			moment{choice{"before-" + q.name, 1}, func() { await(beforeItRuns) }},
			moment{choice{"after-" + q.name, 1}, func() { await(afterItRuns) }},
		)
	}
	return moments
}

// pauseBeforeAFault ends with calls that have only just been answered, if there is the time for them.
func (r *run) pauseBeforeAFault(pause time.Duration) {
	const lead = 3 * time.Millisecond
	if pause > lead {
		time.Sleep(pause - lead)
		r.load.takeLeases(&r.load.beforeAFault)
	}
	time.Sleep(min(pause, lead))
}

// isUnsettled reports whether some master has yet to be admitted.
func (r *run) isUnsettled() bool {
	return slices.ContainsFunc(r.groups, func(g *group) bool {
		state := g.primary().State()
		return state.Master && !state.Admitted
	})
}

// expectedRequests returns those that clients are likely to send before the next fault.
func (r *run) expectedRequests() []request {
	expected := []request{grant, renewal}
	if r.world.busy != nil {
		expected = append(expected, release)
	}
	if r.world.callsRoll() {
		expected = append(expected, rollCall)
	}
	if len(r.lists) > 1 {
		expected = append(expected, noting)
	}
	if !r.isUnsettled() {
		return expected
	}
	expected = append(expected, stamp, admission)
	if r.world.routing == sentinels {
		expected = append(expected, retirement, reading, inheritance)
	}
	return expected
}
