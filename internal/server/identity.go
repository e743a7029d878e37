package server

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/safety"
)

// parseIdentity reads the server, replication and stats sections of INFO.
func parseIdentity(info string, cluster bool) (*safety.Identity, error) {
	id := &safety.Identity{
		RunID:   InfoField(info, "run_id"),
		Version: cmp.Or(InfoField(info, "valkey_version"), InfoField(info, "redis_version")),
		History: InfoField(info, "master_replid"),
	}
	id.Former, id.FormerEnd = formerHistory(info), InfoField(info, "second_repl_offset")
	if seconds, told := infoNumber(info, "uptime_in_seconds"); told {
		id.Uptime = time.Duration(seconds) * time.Second
		id.Started = time.Now().Add(time.Second - id.Uptime)
	}
	id.Replicas, id.Attachments = strings.Count(info, "state=online"), attachments(info)
	id.Connections, _ = infoNumber(info, "total_connections_received")
	id.Promoted = id.Former != ""
	if received, told := infoNumber(info, "total_net_repl_input_bytes"); told {
		id.Promoted = received > 0
	}

	switch mode := cmp.Or(InfoField(info, "redis_mode"), InfoField(info, "server_mode")); {
	case mode == "sentinel":
		return id, errSentinel
	case isBlank(id.RunID) || isBlank(id.History):
		return id, faults.Misconfigured("INFO gives no real run_id or master_replid, so a restart would go unnoticed: "+
			"connect to a Redis or Valkey server itself, not to a proxy; %s", BestEffortAdvice)
	case mode == "cluster" && !cluster:
		return id, errClusterNode
	case InfoField(info, "garnet_version") != "":
		return id, faults.Misconfigured("this is Garnet, whose scripts need not be atomic: use Redis or Valkey; %s, "+
			"and at any time unless its scripts run as transactions", BestEffortAdvice)
	case InfoField(info, "role") != "master":
		return id, ErrReplica
	}
	return id, nil
}

// unchanged reports whether the replication section of INFO is still this identity's.
func unchanged(id *safety.Identity, info string) bool {
	return InfoField(info, "master_replid") == id.History && formerHistory(info) == id.Former && InfoField(info, "role") == "master"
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

func infoNumber(info, name string) (n int64, told bool) {
	n, err := strconv.ParseInt(InfoField(info, name), 10, 64)
	return n, err == nil
}

// attachments returns how often a replica has attached to the server, or -1 if it does not tell.
func attachments(stats string) int64 {
	full, toldFull := infoNumber(stats, "sync_full")
	partial, toldPartial := infoNumber(stats, "sync_partial_ok")
	if !toldFull || !toldPartial {
		return -1
	}
	return full + partial
}
