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
	// set for any that has a former history, though one that restarts from a snapshot has that too.
	Promoted bool
	// Unread is set in the identity that a best-effort client makes up, since it does not ask who its server
	// is.
	Unread bool
}

// Marker returns what a ledger's marker must say for its votes to be this server's. The run id alone would not
// do: a server that is demoted, synchronized and promoted again keeps its run id, but may have lost votes.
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

// SharesHistoryWith reports whether another server, which may be nil, has followed this one or the same primary
// as this one.
func (id *Identity) SharesHistoryWith(other *Identity) bool {
	has := func(history string) bool { return history != "" && (history == id.History || history == id.Former) }
	return other != nil && (has(other.History) || has(other.Former))
}

// ResyncedWith reports whether this server, an old primary, now follows its heir from just the offset at which
// the heir was promoted. Then it has written nothing that the heir lacks. Any such write would have forced a
// full resynchronization, which leaves no former history.
func (id *Identity) ResyncedWith(master *Identity) bool {
	return id.History == master.History && id.Former == master.Former && id.FormerEnd == master.FormerEnd && id.FormerEnd != ""
}
