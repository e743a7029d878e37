package redlock

import (
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/quorum"
)

const longestRenewalPause = 250 * time.Millisecond

// renews reports whether the watchdog has anything left to do.
// It renews a manual lease only where the masters' limits have cut its TTL short.
func (h *hold) renews() bool {
	return !h.over && h.until().Equal(h.valid) && (!h.manual || h.valid.Before(h.asked))
}

// extend takes the validity that a won round gives, which began at start.
func (h *hold) extend(round *fleet.Round, start time.Time) {
	valid, span := round.ValidUntil(start, h.ttl)
	if h.manual && valid.After(h.asked) {
		valid = h.asked
	}
	if valid.After(h.valid) {
		h.valid = valid
	}
	h.span, h.renewAt, h.lastRenewal = span, start.Add(span/3), nil
}

// untilTick returns how long the watchdog has nothing to do.
func (h *hold) untilTick(now time.Time) time.Duration {
	if h.renews() {
		return min(h.renewAt.Sub(now), clock.Left(now, h.valid))
	}
	return clock.Left(now, h.until())
}

// tick is the watchdog. It never waits for a master, so a lease ends on time
// whatever the network does; and a held lease has a timer, but no goroutine.
func (h *hold) tick() {
	h.mu.Lock()
	now := time.Now()
	if h.gone || h.expire(now) {
		h.release(now)
		return
	}
	due := h.renews() && !now.Before(h.renewAt)
	if due {
		h.renewAt = now.Add(h.span / 6) // to look again, should the renewal hang
		due = h.renewing == nil || !h.renewing.OnlySlow()
	}
	var op master.Op
	if due {
		op = h.renewal(now)
	}
	valid := h.valid
	h.timer.Reset(h.untilTick(now))
	h.freeMu()
	if !due {
		return
	}
	round := h.client.fleet.VoteThen(op, valid, func(round *fleet.Round) { h.renewed(round, now, false) })
	h.mu.Lock()
	defer h.mu.Unlock()
	if !round.Sealed() {
		h.renewing = round
	}
}

func (h *hold) renewal(now time.Time) master.Op { return h.claim.Renew(h.keepUntil.Sub(now)) }

// renewed takes the outcome of a renewal that began at start.
func (h *hold) renewed(round *fleet.Round, start time.Time, byExtend bool) {
	h.mu.Lock()
	defer h.freeMu()
	if h.renewing == round {
		h.renewing = nil
	}
	now := time.Now()
	// A majority that answers after the old validity has ended revives nothing.
	if h.expire(now) || h.over {
		return
	}
	switch {
	case round.Outcome() == quorum.Won && h.client.fleet.BadList() == nil:
		if asked := h.client.drift.ValidUntil(start, h.ttl); byExtend && asked.After(h.asked) {
			h.asked = asked
		}
		h.extend(round, start)
	case round.Tally().No.Len() >= h.client.fleet.Majority():
		h.end(&failure{verdict: ErrLost, detail: "a majority refused to renew it", round: round})
	default:
		h.lastRenewal = round
		if retry := now.Add(min(h.span/20, longestRenewalPause)); retry.Before(h.renewAt) {
			h.renewAt = retry
		}
	}
	h.timer.Reset(h.untilTick(now))
}
