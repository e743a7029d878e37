package server

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// Identity is what a server says of itself. It is never changed once made.
type Identity struct {
	RunID          string // new with every start
	Version        string
	EvictionPolicy string // empty if the server has no memory limit; only a lane reads it

	// history is the replication id. While it stands, the server has been neither
	// restarted nor demoted; when it changes, the identity is read anew.
	history string
	// former is the history that ended with this server's promotion, if any.
	former string
	// formerEnd is the offset at which the former history ended.
	formerEnd string
	started   time.Time // no later than this; zero if it does not tell

	Replaceable bool // another server may be promoted in its place
	// promoted is set if it may have been promoted. A primary that restarts from a snapshot
	// looks the same, and so does any node that may be given a deposed one's slots.
	promoted bool
	// movable is set if the master is whichever server a new connection reaches.
	movable bool
	// unread is set for whatever server answers a best-effort lane.
	unread bool
}

// Marker returns what a ledger's marker must say for its memory to be this server's.
func (id *Identity) Marker() string {
	switch {
	case id.unread:
		return ""
	case id.former == "":
		return id.RunID
	}
	return id.RunID + ":" + id.former
}

// wrote reports whether a ledger with this marker is this server's, as the Lua would.
func (id *Identity) wrote(marker string) bool {
	return strings.HasPrefix(marker+":", id.Marker()+":")
}

// parseIdentity reads the server and replication sections of INFO.
func parseIdentity(info string, cluster bool) (*Identity, error) {
	id := &Identity{
		RunID:   InfoField(info, "run_id"),
		Version: cmp.Or(InfoField(info, "valkey_version"), InfoField(info, "redis_version")),
		history: InfoField(info, "master_replid"),
	}
	id.former, id.formerEnd = formerHistory(info), InfoField(info, "second_repl_offset")
	if seconds, err := strconv.ParseUint(InfoField(info, "uptime_in_seconds"), 10, 32); err == nil {
		id.started = time.Now().Add(time.Second - time.Duration(seconds)*time.Second) // it is up to a second off
	}
	id.promoted = id.former != ""
	// A server keeps its backlog for an hour after its last replica has left. A first
	// replica changes the replication id, and so has all this read again.
	id.Replaceable = InfoField(info, "repl_backlog_active") == "1"

	switch mode := cmp.Or(InfoField(info, "redis_mode"), InfoField(info, "server_mode")); {
	case mode == "sentinel":
		return id, Misconfigured("this is a Sentinel: use a redis+sentinel:// URL")
	case isBlank(id.RunID) || isBlank(id.history):
		return id, Misconfigured("INFO gives no real run_id or master_replid, so a restart would go unnoticed: "+
			"connect to a Redis or Valkey server itself, not to a proxy; %s", BestEffortAdvice)
	case mode == "cluster" && !cluster:
		return id, Misconfigured("this is one node of a Redis Cluster: use a redis+cluster:// URL, or a cluster client")
	case InfoField(info, "garnet_version") != "":
		return id, Misconfigured("this is Garnet, whose scripts need not be atomic: use Redis or Valkey; %s, "+
			"and at any time unless its scripts run as transactions", BestEffortAdvice)
	case InfoField(info, "role") != "master":
		return id, ErrReplica
	}
	return id, nil
}

// unchanged reports whether the replication section of INFO is still this identity's.
func (id *Identity) unchanged(info string) bool {
	return InfoField(info, "master_replid") == id.history && formerHistory(info) == id.former && InfoField(info, "role") == "master"
}

func formerHistory(info string) string {
	if former := InfoField(info, "master_replid2"); !isBlank(former) {
		return former
	}
	return ""
}

// isBlank reports whether an id is missing, or is the zeros that stand for none.
func isBlank(id string) bool { return strings.Trim(id, "0") == "" }

// InfoField returns a field of INFO, whose first line is always a heading.
func InfoField(info, name string) string {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}
