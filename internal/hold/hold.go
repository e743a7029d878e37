// Package hold decides what happens to a vote that has won, from its grant to its release: when to
// renew it, when its leases end, and when to give it back.
//
// A hold is one client's possession of a name. A lease is what a caller has of it. Most holds have one
// lease, but re-entry adds more, and a hand-over passes the hold to the next caller's. A lease is
// guarded if its work runs under Client.Do, so that Close can wait for that work.
//
// The package reads no clock and does no I/O. Each event is a method that takes the time, and returns
// the Effects that its caller must carry out. That caller is redlock/livehold.go.
//
//	        ,-- a loss --> Lost ------ the client closes --.
//	Held --+                                                +--> Closing
//	        `-- the client closes --> Draining -- a loss --'
//
// A loss is the end of validity or of AtMost, a majority's refusal, a revocation, or a suspension of
// the process. From any state, a hold becomes Gone when it is released or abandoned. It is released
// when no lease needs it, or when its validity or AtMost has run out.
//
// # Invariants
//
//   - A hold never returns to an earlier state, so a lease that has ended is never valid again.
//   - Only a renewal that a majority answers while the hold is valid extends it.
//   - Validity ends within a TTL of the start of the round that gave it, less the drift.
//
// # Reading order
//
// This file has the states and the times. events.go and keep.go have the events that change them, and
// invariants.go asserts the rules above.
package hold

import (
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/invariant"
)

// HandOverWindow is how long after its grant a hold may pass from one caller of a client to the next,
// with no round trip. It is short because those callers overtake the waiters of other clients.
const HandOverWindow = 2 * time.Millisecond

// renewSoon is how long after its grant a hold is first renewed in two cases. After a hand-off, its
// votes stand for less than the TTL. After a hand-over, they still show the earlier lease's token.
const renewSoon = 10 * HandOverWindow

const longestRetryPause = 250 * time.Millisecond

// State is where a hold is in its life.
type State uint8

// The states. In Lost, Draining and Closing the leases have ended, but their holders may still be at
// work. So the vote stays until they unlock, or its validity runs out. AtMost is the exception: it
// exists for holders that hang, so Tick has the vote released as soon as that time is up.
const (
	Held     State = iota // its leases are valid, and it is renewed
	Lost                  // it waits for every lease to be unlocked
	Draining              // it waits only for the guarded ones, and is renewed for them
	Closing               // it waits only for the guarded ones
	Gone
)

// End is why a hold's leases end.
type End uint8

// The reasons.
const (
	NoEnd     End = iota
	Expired       // its validity ended without a renewal
	CutOff        // AtMost has passed
	Refused       // a majority refused to renew it
	Revoked       // a master said so
	Suspended     // more time may have passed than the monotonic clock shows
	Closed
)

// Effects are what an event asks of the caller.
type Effects struct {
	End        End  // end every lease
	Unused     bool // no lease needs the hold: HandOver or Release must follow
	Renew      bool // send a renewal, and pass its outcome to Renewed
	Reschedule bool // call Tick after UntilTick
	Release    bool // take the vote back
	// Spread asks that the time in Remain be stored on every master before the release; see
	// Hold.Release.
	Spread bool
	Gone   bool // the hold has just ended: stop its timer, and forget it
}

// Terms are those of a hold that bear on its life.
type Terms struct {
	TTL             time.Duration
	AtMost, AtLeast time.Duration // 0: no such bound
	Manual          bool
}

// Grant is what a majority has given in a round.
type Grant struct {
	Start time.Time     // of the round
	Until time.Time     // the end of validity
	TTL   time.Duration // as far as the masters allow it; it sets the pace of renewal
	// HandedOff is set for a hand-off, which is valid for much less than the TTL.
	HandedOff bool
}

// Hold is not safe for concurrent use.
type Hold struct {
	terms Terms
	drift clock.Drift
	state State

	granted time.Time
	valid   time.Time // the end of validity, which only a counted renewal puts off
	// promised is the latest that valid has ever been, and so the latest that a holder may have been
	// told. The two differ only after Shorten.
	promised time.Time
	// asked is when the TTL of the grant, or of the last Extend, runs out. A manual hold ends then.
	asked     time.Time
	cutoff    time.Time // of AtMost, or zero
	keepUntil time.Time // of AtLeast, which binds only once the hold is delivered
	delivered bool
	renewAt   time.Time
	ttl       time.Duration // of the last grant
	handedOff bool          // the last grant was a hand-off

	leases, guarded int32 // not yet unlocked; and of those, the ones that Close waits for
	spareTokens     int32 // reserved for hand-over
}

// New begins a hold that has no lease yet. It reports false if the grant came too late.
func New(terms Terms, drift clock.Drift, grant Grant, spareTokens int64, now time.Time) (h Hold, inTime bool) {
	h = Hold{terms: terms, drift: drift, granted: now, keepUntil: now.Add(terms.AtLeast), spareTokens: int32(max(spareTokens, 0))}
	h.asked = drift.ValidUntil(grant.Start, terms.TTL)
	h.extend(grant)
	h.startCutoff(now)
	if soon := now.Add(renewSoon); grant.HandedOff && soon.Before(h.renewAt) {
		h.renewAt = soon
	}
	return h, !clock.Passed(now, h.valid)
}

// Granted returns when the hold began.
func (h *Hold) Granted() time.Time { return h.granted }

// TTL returns that of the last grant.
func (h *Hold) TTL() time.Duration { return h.ttl }

// HandedOff reports whether the hold rests on a hand-off that has not been renewed yet.
func (h *Hold) HandedOff() bool { return h.handedOff }

// Valid returns the end of the vote's validity.
func (h *Hold) Valid() time.Time { return h.valid }

// Until returns when the leases end unless the hold is renewed.
func (h *Hold) Until() time.Time {
	if !h.cutoff.IsZero() && h.cutoff.Before(h.valid) {
		return h.cutoff
	}
	return h.valid
}

// Deliver notes that a caller has the hold, and may have begun its work.
func (h *Hold) Deliver() { h.delivered = true }

// Remain returns how much longer the name must stay taken, which may be negative. AtLeast
// keeps others from repeating the holder's work. If the grant never reached a caller there
// was no work, and keeping the name would have the job run nowhere.
func (h *Hold) Remain(now time.Time) time.Duration {
	if !h.delivered {
		return 0
	}
	return h.keepUntil.Sub(now)
}

// UntilTick returns how long the hold needs no Tick.
func (h *Hold) UntilTick(now time.Time) time.Duration {
	if h.renews() {
		return min(h.renewAt.Sub(now), clock.Left(now, h.valid))
	}
	return clock.Left(now, h.Until())
}

// stands reports whether nothing has shown that the vote is lost.
func (h *Hold) stands() bool { return h.state == Held || h.state == Draining }

// renews reports whether the hold needs another renewal. It needs none if AtMost ends it first. A
// manual hold needs one only if the masters gave it less validity than the TTL that it asked for.
func (h *Hold) renews() bool {
	return h.stands() && h.Until().Equal(h.valid) && (!h.terms.Manual || h.valid.Before(h.asked))
}

func (h *Hold) startCutoff(now time.Time) {
	if h.terms.AtMost > 0 {
		h.cutoff = now.Add(h.terms.AtMost)
	}
}

func (h *Hold) extend(grant Grant) {
	if invariant.Checked {
		h.assertGrant(grant)
	}
	if h.terms.Manual && grant.Until.After(h.asked) {
		grant.Until = h.asked
	}
	if grant.Until.After(h.valid) {
		h.valid = grant.Until
	}
	if h.valid.After(h.promised) {
		h.promised = h.valid
	}
	h.ttl, h.handedOff, h.renewAt = grant.TTL, grant.HandedOff, grant.Start.Add(grant.TTL/3)
}
