package server

import (
	"time"

	"github.com/quorate/quorate/internal/safety"
)

// A server that can be replaced is looked up without being asked, for one MaxTTL after each use.
// A holder renews too seldom to keep the look-up that a proof needs. And a lane whose call hangs
// on a frozen server would find the heir too late for a reclaim.

// noteUse starts the watch if the server needs one.
func (u *lookUps) noteUse(now time.Time) {
	u.usedAt.Store(int64(Monotonic(now)))
	if !u.last.Load().Replaceable() || u.watching.Load() {
		return
	}
	u.watching.Store(true)
	u.lane.shared.Running.Go(u.watch)
}

func (u *lookUps) watch() {
	defer u.watching.Store(false)
	l := u.lane
	for l.ctx.Err() == nil && Monotonic(time.Now())-time.Duration(u.usedAt.Load()) < l.shared.MaxTTL {
		u.startIfDue()
		Sleep(l.ctx, watchEvery)
	}
}

func (u *lookUps) startIfDue() {
	l, now := u.lane, time.Now()
	troubled := u.failure.Load() != nil || l.silentSince(now.Add(-watchEvery))
	u.mu.Lock()
	defer u.mu.Unlock()
	// The first one is for the connection that a proof needs, which the lane's own cannot be.
	due := troubled || u.started.IsZero() || u.last.Load().OlderThan(safety.LookAgainAt-watchEvery, now)
	hanging := troubled && now.Sub(u.started) >= watchEvery && u.running < mostLookUps
	if due && (u.running == 0 || hanging) {
		u.start(l.LastMet(), time.Time{})
	}
}
