package hold

import (
	"time"

	"github.com/quorate/quorate/clock"
)

// Look ends the leases if their time has passed.
func (h *Hold) Look(now time.Time) Effects {
	switch {
	case !h.stands() || !clock.Passed(now, h.Until()):
		return Effects{}
	case h.Until().Equal(h.cutoff):
		return h.Lose(CutOff)
	}
	return h.Lose(Expired)
}

// Lose ends the leases for good, unless they have ended. It does not release the vote, because a
// holder needs time to notice and stop, and a rival must not begin meanwhile.
func (h *Hold) Lose(why End) Effects {
	// Shorten may have moved the end forward, but a holder that had read the earlier Until may work
	// until then. So the vote is kept for that long.
	h.valid = h.promised
	if h.state == Draining {
		h.state = Closing
	}
	if h.state != Held {
		return Effects{}
	}
	h.state = Lost
	return Effects{End: why}
}

// Shorten takes time off the validity, because a master's clock has stepped ahead by that much. The
// vote expires early there, and without this a rival could win while the holder is still at work.
func (h *Hold) Shorten(now time.Time, by time.Duration) Effects {
	if !h.stands() {
		return Effects{}
	}
	h.valid, h.renewAt = h.valid.Add(-by), h.renewAt.Add(-by)
	effects := h.Look(now)
	effects.Reschedule = true
	return effects
}

// Tick is called by the hold's timer, which is also called the watchdog. It asks for a renewal when
// one is due, and ends the leases when their time is up. It depends on no master, so a holder that is
// cut off still stops on time. onlySlow says that the last renewal is still under way and has met no
// fault, in which case another would just add to the load.
func (h *Hold) Tick(now time.Time, onlySlow bool) Effects {
	effects := h.Look(now)
	switch {
	case h.state == Gone:
	case clock.Passed(now, h.Until()):
		effects.Unused = true
	case h.renews() && !now.Before(h.renewAt):
		h.renewAt = now.Add(h.ttl / 6) // to look again, should the renewal hang
		effects.Renew, effects.Reschedule = !onlySlow, true
	default:
		effects.Reschedule = true
	}
	return effects
}

// Renewal is the outcome of a round that tried to renew the hold.
type Renewal struct {
	Won, Refused bool      // by a majority; neither if there was none
	Grant        Grant     // if it was won
	RetryAt      time.Time // if it was neither, and is known to fare better from then on
	ByHolder     bool      // it is an Extend, not the watchdog's
}

// Renewed takes the outcome of a renewal.
//
// Suppose that Alice's validity runs out while the answers are on their way. She may have been told
// that her lease has ended, and must not find it valid again. So the time is checked first, and a late
// majority revives nothing.
func (h *Hold) Renewed(now time.Time, r Renewal) Effects {
	effects := h.Look(now)
	switch {
	case !h.stands():
		return effects
	case r.Won:
		if asked := h.drift.ValidUntil(r.Grant.Start, h.terms.TTL); r.ByHolder && asked.After(h.asked) {
			h.asked = asked
		}
		h.extend(r.Grant)
	case r.Refused:
		effects = h.Lose(Refused)
	default:
		retry := now.Add(min(h.ttl/20, longestRetryPause))
		if r.RetryAt.After(now) && r.RetryAt.Before(retry) {
			retry = r.RetryAt
		}
		if retry.Before(h.renewAt) {
			h.renewAt = retry
		}
	}
	effects.Reschedule = true
	return effects
}

// Enter adds a lease. Close waits for a guarded one to leave.
func (h *Hold) Enter(guarded bool) {
	h.leases++
	if guarded {
		h.guarded++
	}
}

// Leave takes off a lease that has been unlocked.
func (h *Hold) Leave(guarded bool) Effects {
	h.leases--
	if guarded {
		h.guarded--
	}
	closed := h.state == Draining || h.state == Closing
	return Effects{Unused: h.state != Gone && (h.leases == 0 || closed && h.guarded == 0)}
}

// Close ends the leases because the client is closing.
func (h *Hold) Close() Effects {
	switch h.state {
	case Held:
		h.state = Draining
		return Effects{End: Closed, Unused: h.guarded == 0}
	case Lost:
		h.state = Closing
		return Effects{Unused: h.guarded == 0}
	}
	return Effects{}
}

// HandOver keeps an unused hold for another lease, with the next token and no round trip. It reports
// false if the window has passed, or the tokens that the acquire reserved are used up. The masters
// know of no token beyond those, so the next client could get the same one.
func (h *Hold) HandOver(now time.Time) (effects Effects, ok bool) {
	if h.state != Held || h.spareTokens == 0 || now.Sub(h.granted) >= HandOverWindow {
		return Effects{}, false
	}
	h.spareTokens--
	h.startCutoff(now)
	// The last lease may keep it for long, and the masters should show its token.
	if soon := h.granted.Add(renewSoon); soon.Before(h.renewAt) {
		h.renewAt, effects.Reschedule = soon, true
	}
	return effects, true
}

// Release gives an unused hold back to the masters.
//
// Under AtLeast the name may have to stay taken for much longer than a TTL. If only a bare majority
// knew that, one restart would free the name as soon as its quarantine was over. So the remaining time
// is then first spread to every master.
func (h *Hold) Release(now time.Time) Effects {
	h.state = Gone
	return Effects{Gone: true, Release: true, Spread: h.Remain(now) > h.ttl && !clock.Passed(now, h.valid)}
}

// GiveUp ends the leases of a client that is closing and can wait for them no longer. Their holders
// may still be at work, so the vote is left to expire. The exception is a hold with AtLeast that has
// not reached its caller: nobody works under it, and it would block the name for all that time.
func (h *Hold) GiveUp(now time.Time) (effects Effects) {
	if h.state != Gone && h.terms.AtLeast > 0 && !h.delivered {
		effects = h.Release(now)
	} else {
		effects = h.Abandon()
	}
	effects.End = Closed
	return effects
}

// Abandon ends the hold without a release. The vote stays until it expires, or is resumed.
func (h *Hold) Abandon() Effects {
	effects := Effects{Gone: h.state != Gone}
	h.state = Gone
	return effects
}
