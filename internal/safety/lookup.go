package safety

import (
	"time"

	"github.com/quorate/quorate/clock"
)

// A deposed primary does not know that it is. Alice could go on renewing there for ever, while Bob outwaits the
// heir's quarantine and wins. So where a server can be replaced, its votes count only for ConfirmedFor after
// the start of a look-up that named it. Its heir waits DeposedWithin longer than MaxTTL, counted from a look-up
// that names the heir.
//
// Even a lone server can lose its address to a new one, which cannot tell that it had a predecessor. So a lease
// ends within MaxTTL and a margin of the look-up's start, and every quarantine is that margin longer; see
// View.ValidUntil.
const (
	ConfirmedFor  = 3 * time.Second
	DeposedWithin = ConfirmedFor + time.Second
	LookAgainAt   = ConfirmedFor / 2 // so that a busy lane never waits for a look-up
	// A look-up with less than this left, beside two round trips, is not relied on: it
	// might lapse before the reply is in.
	LapseMargin = 250 * time.Millisecond
)

// LookUpMargin returns how old a look-up may be before it shortens a lease.
func LookUpMargin(maxTTL time.Duration) time.Duration {
	return min(max(maxTTL*15/100, LookAgainAt/3), LookAgainAt)
}

// LookUp is a successful look-up, which has named the server that stands for the master.
type LookUp struct {
	Since time.Time // no part of it was sent before this
	// Final is set if no later look-up can name the server's predecessor. Only then
	// may its quarantine begin.
	Final bool
	// Promoted is set if the look-up shows that the server may have been promoted. The server's own identity is
	// not enough, because it no longer shows a promotion after a restart.
	Promoted bool
	// Server is the one that it names. One that was demoted and promoted again needs a new look-up.
	Server *Identity
	// Arbitrated is set if Sentinels or a Cluster say which server is the primary.
	Arbitrated bool
	// Addr is where they say that it is.
	Addr string

	// The rest comes from the record of the server's group, which is kept only where no majority of Sentinels
	// or of a Cluster's primaries can say who was deposed. Servers is the group's size, and Roll has the
	// others.
	Servers                 int
	Lag                     time.Duration // the largest that any client has stated
	Member, BroughtReplicas bool
}

// SoonAfterLookUp returns for how long after the start of a look-up no other server can have given a vote that
// counts. An heir is stamped after the last look-up that names its predecessor, and even a reclaim on it waits
// for a whole window from that stamp.
func SoonAfterLookUp(drift clock.Drift) time.Duration {
	return DeposedWithin - drift.Over(DeposedWithin)
}

// Replaceable reports whether another server may be promoted in place of the one that a
// look-up, which may be nil, has named.
func (l *LookUp) Replaceable() bool { return l != nil && (l.Arbitrated || l.Servers > 1 || l.Lag > 0) }

// Names reports whether a look-up, which may be nil, is of this server.
func (l *LookUp) Names(id *Identity) bool {
	return l != nil && l.Server.RunID == id.RunID && l.Server.Former == id.Former
}

// MayBeContinued reports whether this look-up, which may be nil, is recent enough to be repeated on the open
// connection when no new one can be made. That is so for as long as a lease may rest on it. After that, the
// address may have led to another server for a whole quarantine while this client did not look.
func (l *LookUp) MayBeContinued(maxTTL time.Duration, now time.Time) bool {
	return !l.OlderThan(maxTTL+LookUpMargin(maxTTL), now)
}

// OlderThan reports whether a look-up, which may be nil, began that long ago.
func (l *LookUp) OlderThan(age time.Duration, now time.Time) bool {
	return l == nil || clock.Passed(now, l.Since.Add(age))
}
