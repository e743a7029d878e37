package server

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// Most look-ups are made because a batch needs one. The watch makes them in the background, for two reasons.
//
// A server that can be replaced is watched for one MaxTTL after each use. A proof needs a look-up of the
// predecessor from just before the failover, and a holder's renewals are too far apart to provide one. Besides,
// a lane whose call hangs on a frozen server would find the heir too late for a reclaim.

// Outside a Cluster, any server is also watched for InUseFor after a lock, so that the next lock need not wait
// for a new connection. That is only a convenience, and all clients together must not load the server with it.
// So it stops while the server takes more than crowdedAt connections a second.
const crowdedAt = 50

// isCrowded reports whether the server has taken too many connections between two look-ups, of which the first
// may be nil.
func isCrowded(before, after *safety.LookUp) bool {
	if !before.Names(after.Server) {
		return false
	}
	// A look-up that follows at once on another must not count as a crowd.
	between := max(after.Since.Sub(before.Since), time.Second)
	return float64(after.Server.Connections-before.Server.Connections) > crowdedAt*between.Seconds()
}

// noteUse starts the watch if a batch calls for it.
func (u *lookUps) noteUse(batch []*Op, now time.Time) {
	if slices.ContainsFunc(batch, (*Op).needsLookUp) {
		u.used.Set(now)
	}
	if u.lane.shared.Movable && slices.ContainsFunc(batch, locksOrUnlocks) {
		u.locked.Set(now)
	}
	if u.watchesForHeir() || u.keepsFresh() {
		u.watcher.Wake()
	}
}

func locksOrUnlocks(op *Op) bool {
	return op.Verb == ledger.VerbAcquire || op.Verb == ledger.VerbRelease
}

func (u *lookUps) watchesForHeir() bool {
	return u.last.Load().Replaceable() && u.used.Within(u.lane.shared.MaxTTL)
}

func (u *lookUps) keepsFresh() bool {
	healthy := u.failure.Load() == nil && u.lane.Failure() == nil
	return healthy && !u.crowded.Load() && u.locked.Within(InUseFor)
}

func (u *lookUps) watch() {
	for l := u.lane; l.ctx.Err() == nil; {
		pause := watchEvery
		switch last := u.last.Load(); {
		case u.watchesForHeir():
			u.startIfDue()
		case !u.keepsFresh():
			return
		case last.OlderThan(u.repeatAge(), time.Now()):
			u.startUnlessRecent(l.LastMet())
		default:
			pause = min(pause, time.Until(last.Since.Add(u.repeatAge())))
		}
		Sleep(l.ctx, pause)
	}
}

// startIfDue starts a look-up of a server that can be replaced. While that is in trouble, it does not wait for
// earlier ones to end, since they may hang on a frozen server after the address has moved.
func (u *lookUps) startIfDue() {
	l, now := u.lane, time.Now()
	troubled := u.failure.Load() != nil || l.silentSince(now.Add(-watchEvery))
	u.mu.Lock()
	defer u.mu.Unlock()
	// The lane's first connection may have served as its look-up. One more is then made at once, because a
	// proof needs a connection to this server besides the lane's own.
	due := troubled || u.started.IsZero() || u.last.Load().OlderThan(safety.LookAgainAt-watchEvery, now)
	hanging := troubled && now.Sub(u.started) >= watchEvery && u.running < mostLookUps
	if due && (u.running == 0 || hanging) {
		u.start(l.LastMet(), Need{})
	}
}
