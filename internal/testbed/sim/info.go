package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// info answers INFO with the fields that the client reads.
func (p *process) info(sections []string) string {
	var text strings.Builder
	wanted := func(section string) bool { return len(sections) == 0 || slices.Contains(sections, section) }
	if wanted("server") {
		fmt.Fprintf(&text, "# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nrun_id:%s\r\ntcp_port:%d\r\nuptime_in_seconds:%d\r\n",
			p.runID, port, time.Now().Unix()-p.started.Unix()) // Redis rounds both times down
	}
	if wanted("memory") {
		text.WriteString("# Memory\r\nmaxmemory:0\r\nmaxmemory_policy:noeviction\r\n")
	}
	if wanted("stats") {
		fmt.Fprintf(&text, "# Stats\r\ntotal_connections_received:%d\r\ntotal_net_repl_input_bytes:%d\r\nsync_full:%d\r\nsync_partial_ok:%d\r\n",
			p.connections, p.received, p.fullSyncs, p.partialSyncs)
	}
	if wanted("replication") {
		p.writeRole(&text)
		p.writeReplicas(&text)
		p.writeHistory(&text)
	}
	return text.String()
}

func (p *process) writeRole(text *strings.Builder) {
	if !p.isReplica() {
		text.WriteString("# Replication\r\nrole:master\r\n")
		return
	}
	link := "up"
	if p.upstream == nil {
		link = "down"
	}
	fmt.Fprintf(text, "# Replication\r\nrole:slave\r\nmaster_host:%v\r\nmaster_port:%d\r\nmaster_link_status:%s\r\n",
		p.follows.peer().IP, port, link)
}

func (p *process) writeReplicas(text *strings.Builder) {
	fmt.Fprintf(text, "connected_slaves:%d\r\n", len(p.feeds))
	for i, f := range p.feeds {
		var lag time.Duration
		if !f.silentSince.IsZero() {
			lag = time.Since(f.silentSince)
		}
		fmt.Fprintf(text, "slave%d:ip=%v,port=%d,state=online,offset=%d,lag=%d\r\n",
			i, f.replica.server.peer().IP, port, f.acknowledged, lag/time.Second)
	}
}

func (p *process) writeHistory(text *strings.Builder) {
	const noReplID = "0000000000000000000000000000000000000000"
	backlog := 0
	if p.hasBacklog {
		backlog = 1
	}
	fmt.Fprintf(text, "master_replid:%s\r\nmaster_replid2:%s\r\nmaster_repl_offset:%d\r\nsecond_repl_offset:%d\r\nrepl_backlog_active:%d\r\n",
		p.replID, cmp.Or(p.formerReplID, noReplID), p.offset, cmp.Or(p.formerEnd, -1), backlog)
}
