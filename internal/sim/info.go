package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// info answers INFO with the fields that the client reads.
func (p *process) info(sections []string, replicated bool) string {
	var text strings.Builder
	wanted := func(section string) bool { return len(sections) == 0 || slices.Contains(sections, section) }
	if wanted("server") {
		fmt.Fprintf(&text, "# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nrun_id:%s\r\ntcp_port:%d\r\nuptime_in_seconds:%d\r\n",
			p.runID, port, time.Since(p.started)/time.Second)
	}
	if wanted("memory") {
		text.WriteString("# Memory\r\nmaxmemory:0\r\nmaxmemory_policy:noeviction\r\n")
	}
	if wanted("replication") {
		text.WriteString(p.section(replicated))
	}
	return text.String()
}

func (r replication) section(replicated bool) string {
	role, replicas := "master", 0
	if r.isReplica {
		role = "slave"
	}
	if replicated {
		replicas = 1
	}
	return fmt.Sprintf("# Replication\r\nrole:%s\r\nconnected_slaves:%d\r\nrepl_backlog_active:%[2]d\r\n"+
		"master_replid:%s\r\nmaster_replid2:%s\r\nsecond_repl_offset:%d\r\n",
		role, replicas, r.replID, cmp.Or(r.formerReplID, strings.Repeat("0", len(r.replID))), cmp.Or(r.formerEnd, -1))
}
