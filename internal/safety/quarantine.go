package safety

import (
	"time"

	"github.com/quorate/quorate/internal/ledger"
)

// How far apart clients see an address move, unless the user states it.
const (
	IPLag       = DeposedWithin - ConfirmedFor
	HostNameLag = 30 * time.Second
)

// DeposedAfter returns how long a server's votes may count once a look-up has named another.
func DeposedAfter(lag time.Duration) time.Duration { return ConfirmedFor + max(lag, IPLag) }

// afterAMove returns the quarantine of a server to which an address may have moved. It
// outlasts the leases from its predecessor. It also outlasts its own time at the address, should a
// client that saw this move late, and the next one at once, prove a sibling; see predecessorOf.
func afterAMove(maxTTL, lag time.Duration) time.Duration {
	return maxTTL + DeposedAfter(lag) + max(lag-IPLag, 0)
}

// Takeover is what a client knows of the server that an unadmitted one may have replaced.
type Takeover struct {
	Lag        time.Duration
	InGroup    bool
	Replicated bool // the master has shown replicas or has a stated lag, so another server may run on
	Unmoved    bool // the address leads to the peer that it led to before
	// InPlace says that the server is also the one from before, or has started since. The
	// address may then have moved for other clients, where a proof has let them vote at once.
	InPlace bool
}

// Compare sets Unmoved and InPlace from the last view of an admitted ledger, which may be nil.
func (t *Takeover) Compare(cfg *Settings, before *View, id *Identity, now *LookUp) {
	// A stated lag may be that of a proxy, whose own address never changes.
	if before == nil || before.LookUp == nil || now == nil || cfg.Lag != 0 {
		return
	}
	// With more time, or another server's history, the address may have been away and back.
	recent := now.Since.Sub(before.LookUp.Since) < before.MaxTTL+ConfirmedFor
	direct := id.Former == "" || id.Former == before.Server.Former || id.Former == before.Server.History
	t.Unmoved = recent && now.Peer != "" && now.Peer == before.LookUp.Peer && direct
	t.InPlace = t.Unmoved && (id.RunID == before.Server.RunID || id.Started.After(before.LookUp.Since))
}

// QuarantineFor returns the Length and Unmoved of the quarantine that this ledger needs,
// if no lease is valid for longer than maxTTL.
func (v *View) QuarantineFor(cfg *Settings, maxTTL time.Duration) ledger.QuarantineTerms {
	id, lag, unmoved := v.Server, v.Takeover.Lag, v.Takeover.Unmoved || v.Unmoved && cfg.Lag == 0
	length := maxTTL + LookUpMargin(maxTTL)
	switch {
	case v.Standing == ledger.Retired: // its heir may have voted until now
		length, unmoved = afterAMove(maxTTL, lag), false
	case id.Promoted && v.Takeover.InPlace:
		length = max(maxTTL+DeposedWithin, ConfirmedFor+lag)
	case id.Promoted && unmoved:
		length = maxTTL + DeposedWithin
	case id.Promoted:
		length = afterAMove(maxTTL, lag)
	case !v.Takeover.Replicated || lag == 0:
	case unmoved:
		// Its replica may have taken over, and all clients must see that before it votes.
		length = max(length, ConfirmedFor+lag)
	default:
		// It may have been promoted and then restarted, which leaves no sign.
		length = afterAMove(maxTTL, lag)
	}
	return ledger.QuarantineTerms{Length: cfg.Drift.Quarantine(length), Unmoved: unmoved}
}
