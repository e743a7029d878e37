package server

import (
	"time"

	"github.com/quorate/quorate/internal/ledger"
)

// How far apart clients see an address move, unless the user states it.
const (
	IPLag       = DeposedWithin - confirmedFor
	HostNameLag = 30 * time.Second
)

// deposedAfter returns how long a server's votes may count once a look-up has named another.
func deposedAfter(lag time.Duration) time.Duration { return confirmedFor + max(lag, IPLag) }

// takeover is what a client knows of the server that an unadmitted one may have replaced.
type takeover struct {
	lag        time.Duration
	replicated bool // the master has shown replicas or has a stated lag, so another server may run on
	unmoved    bool // the address leads to the peer that it led to before
}

func (s *Shared) takeover(now *LookUp) takeover {
	t := takeover{lag: s.Topology.Lag(), replicated: s.Replicated.Load() || s.Lag > IPLag}
	before := s.lastAdmitted.Load()
	// A stated lag may be that of a proxy, whose own address never changes.
	if before != nil && before.lookUp != nil && now != nil && s.Lag == 0 {
		// That sighting may itself have been a lag late. What is left of another server's
		// quarantine then is too short for it to have been admitted in between.
		recent := now.Since.Sub(before.lookUp.Since) < before.MaxTTL+confirmedFor
		t.unmoved = recent && now.Peer != "" && now.Peer == before.lookUp.Peer
	}
	return t
}

// QuarantineFor returns the Length and Unmoved of the quarantine that this ledger needs,
// if no lease is valid for longer than maxTTL.
func (v *View) QuarantineFor(cfg *Config, maxTTL time.Duration) ledger.QuarantineTerms {
	id, lag, unmoved := v.Server, v.takeover.lag, v.takeover.unmoved || v.Unmoved && cfg.Lag == 0
	length := maxTTL + lookUpMargin(maxTTL)
	switch {
	case v.Standing == ledger.Retired: // its heir may have voted until now
		length, unmoved = maxTTL+deposedAfter(lag), false
	case id.promoted && unmoved:
		length = maxTTL + DeposedWithin
	case id.promoted:
		length = maxTTL + deposedAfter(lag)
	case !v.takeover.replicated || lag == 0:
	case unmoved:
		// Its replica may have taken over, and all clients must see that before it votes.
		length = max(length, confirmedFor+lag)
	default:
		// It may have been promoted and then restarted, which leaves no sign.
		length = maxTTL + confirmedFor + lag
	}
	return ledger.QuarantineTerms{Length: cfg.Drift.Quarantine(length), Unmoved: unmoved}
}
