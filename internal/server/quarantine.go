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

// afterAMove returns the quarantine of a server to which an address may have moved. It
// outlasts the leases from its predecessor. It also outlasts its own time at the address, should a
// client that saw this move late, and the next one at once, prove a sibling; see predecessorOf.
func afterAMove(maxTTL, lag time.Duration) time.Duration {
	return maxTTL + deposedAfter(lag) + max(lag-IPLag, 0)
}

// takeover is what a client knows of the server that an unadmitted one may have replaced.
type takeover struct {
	lag        time.Duration
	inGroup    bool
	replicated bool // the master has shown replicas or has a stated lag, so another server may run on
	unmoved    bool // the address leads to the peer that it led to before
	// inPlace says that the server is also the one from before, or has started since. The
	// address may then have moved for other clients, where a proof has let them vote at once.
	inPlace bool
}

func (s *Shared) takeover(id *Identity, now *LookUp) takeover {
	t := takeover{lag: s.Topology.Lag(), inGroup: s.InGroup, replicated: s.Replicated.Load() || s.Lag > IPLag}
	before := s.lastAdmitted.Load()
	// A stated lag may be that of a proxy, whose own address never changes.
	if before == nil || before.lookUp == nil || now == nil || s.Lag != 0 {
		return t
	}
	// With more time, or another server's history, the address may have been away and back.
	recent := now.Since.Sub(before.lookUp.Since) < before.MaxTTL+confirmedFor
	direct := id.former == "" || id.former == before.Server.former || id.former == before.Server.history
	t.unmoved = recent && now.Peer != "" && now.Peer == before.lookUp.Peer && direct
	t.inPlace = t.unmoved && (id.RunID == before.Server.RunID || id.started.After(before.lookUp.Since))
	return t
}

// QuarantineFor returns the Length and Unmoved of the quarantine that this ledger needs,
// if no lease is valid for longer than maxTTL.
func (v *View) QuarantineFor(cfg *Config, maxTTL time.Duration) ledger.QuarantineTerms {
	id, lag, unmoved := v.Server, v.takeover.lag, v.takeover.unmoved || v.Unmoved && cfg.Lag == 0
	length := maxTTL + lookUpMargin(maxTTL)
	switch {
	case v.Standing == ledger.Retired: // its heir may have voted until now
		length, unmoved = afterAMove(maxTTL, lag), false
	case id.promoted && v.takeover.inPlace:
		length = max(maxTTL+DeposedWithin, confirmedFor+lag)
	case id.promoted && unmoved:
		length = maxTTL + DeposedWithin
	case id.promoted:
		length = afterAMove(maxTTL, lag)
	case !v.takeover.replicated || lag == 0:
	case unmoved:
		// Its replica may have taken over, and all clients must see that before it votes.
		length = max(length, confirmedFor+lag)
	default:
		// It may have been promoted and then restarted, which leaves no sign.
		length = afterAMove(maxTTL, lag)
	}
	return ledger.QuarantineTerms{Length: cfg.Drift.Quarantine(length), Unmoved: unmoved}
}
