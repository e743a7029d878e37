package safety

import (
	"strings"
	"time"
)

// Identity is what a server says of itself. It is never changed once made.
type Identity struct {
	RunID          string // new with every start
	Version        string
	EvictionPolicy string // empty if the server has no memory limit; only a lane reads it

	// History is the replication id. While it stands, the server has been neither
	// restarted nor demoted; when it changes, the identity is read anew.
	History string
	// Former is the history that ended with this server's promotion, if any.
	Former string
	// FormerEnd is the offset at which the former history ended.
	FormerEnd string

	// These are as of when the identity was read.
	Started     time.Time     // it was running by then; zero if it does not tell
	Uptime      time.Duration // in whole seconds, and up to one too many or too few
	Replicas    int           // that it lists as online
	Connections int64         // that it has taken; 0 if it does not tell
	Attachments int64         // how often a replica has attached to it; negative if it does not tell

	// Promoted is set if this process has been a replica. Where the server does not tell, it is
	// set for any that has a former history, as one has too that restarts from a snapshot.
	Promoted bool
	// Unread is set for whatever server answers a best-effort lane.
	Unread bool
}

// Marker returns what a ledger's marker must say for its memory to be this server's.
func (id *Identity) Marker() string {
	switch {
	case id.Unread:
		return ""
	case id.Former == "":
		return id.RunID
	}
	return id.RunID + ":" + id.Former
}

// Wrote reports whether a ledger with this marker is this server's, as the Lua would.
func (id *Identity) Wrote(marker string) bool {
	return strings.HasPrefix(marker+":", id.Marker()+":")
}

// SharesHistoryWith reports whether another server, which may be nil, has followed this one or
// the same master as this one.
func (id *Identity) SharesHistoryWith(other *Identity) bool {
	has := func(history string) bool { return history != "" && (history == id.History || history == id.Former) }
	return other != nil && (has(other.History) || has(other.Former))
}

// ResyncedWith reports whether a replica left its own history just where its master did.
// A full resync, which a lost write forces, leaves it no former history.
func (id *Identity) ResyncedWith(master *Identity) bool {
	return id.History == master.History && id.Former == master.Former && id.FormerEnd == master.FormerEnd && id.FormerEnd != ""
}
