package master

import (
	"net"
	"net/netip"
	"strings"
	"time"
)

// How far apart clients see an address move, unless the user states it.
const (
	ipLag       = deposedWithin - vouchedFor
	hostNameLag = 30 * time.Second
)

// lagOf returns the lag of a master's address.
func (cfg *Config) lagOf(addr string) time.Duration {
	host, _, _ := net.SplitHostPort(addr) // a socket's path has none
	_, notIP := netip.ParseAddr(host)
	switch {
	case cfg.Lag > 0:
		return cfg.Lag
	case notIP != nil && host != "" && !strings.EqualFold(host, "localhost"):
		return hostNameLag
	}
	return ipLag
}

// takeover is what a client knows of the server that an unadmitted one may have replaced.
type takeover struct {
	lag        time.Duration
	replicated bool // the master has shown replicas or has a stated lag, so another server may run on
	unmoved    bool // the address leads to the peer that it led to before
}

func (m *Master) takeover(named *endorsement) takeover {
	t := takeover{lag: m.topology.lag(), replicated: m.replicated.Load() || m.cfg.Lag > ipLag}
	// A stated lag may be that of a proxy, whose own address never changes.
	if before := m.lastAdmitted.Load(); before != nil && before.named != nil && named != nil && m.cfg.Lag == 0 {
		// That sighting may itself have been a lag late. What is left of another server's
		// quarantine then is too short for it to have been admitted in between.
		recent := named.since.Sub(before.named.since) < before.MaxTTL+vouchedFor
		t.unmoved = recent && named.peer != "" && named.peer == before.named.peer
	}
	return t
}

// QuarantineFor returns the Length and Unmoved of the quarantine that this ledger needs,
// if no lease is valid for longer than maxTTL.
func (v *View) QuarantineFor(cfg *Config, maxTTL time.Duration) QuarantineTerms {
	id, lag, unmoved := v.Server, v.takeover.lag, v.takeover.unmoved || v.Unmoved && cfg.Lag == 0
	length := maxTTL + lookUpMargin(maxTTL)
	switch {
	case id.promoted && unmoved:
		length = maxTTL + deposedWithin
	case id.promoted:
		length = maxTTL + vouchedFor + max(lag, ipLag)
	case !v.takeover.replicated || lag == 0:
	case unmoved:
		// Its replica may have taken over, and all clients must see that before it votes.
		length = max(length, vouchedFor+lag)
	default:
		// It may have been promoted and then restarted, which leaves no sign.
		length = maxTTL + vouchedFor + lag
	}
	return QuarantineTerms{Length: cfg.Drift.Quarantine(length), Unmoved: unmoved}
}
