package safety

import (
	"time"

	"github.com/quorate/quorate/internal/ledger"
)

// HostNameLag is how long after the first client the last one is taken to see a host name move.
const HostNameLag = 30 * time.Second

// Arrival is what a client knows of how a server came to be at its address.
type Arrival struct {
	HostName    bool // the address is one
	LongRunning bool // the server has been up for over HostNameLag
	// Displacing is set if this client saw the server before it go on as a master, though this one
	// was never its replica.
	Displacing bool
}

// Window returns how long after a ledger's stamp another server may still give votes that count.
func (v *View) Window() time.Duration {
	window := DeposedWithin + v.named().Lag
	if v.isStranger() {
		window += HostNameLag
	}
	return window
}

// mayHavePredecessor reports whether another server of the same master may be running, and does not
// know yet that this one has taken its place. A server that was promoted and has restarted since
// shows no sign of it, so any server of a group counts that has no Sentinels to remember.
func (v *View) mayHavePredecessor() bool {
	named := v.named()
	return v.Server.Promoted || named.Promoted || named.Servers > 1 || named.Lag > 0 || v.Arrival.Displacing
}

// isStranger reports whether the server may belong to another deployment than the one that its host
// name led to before. Both would pass their own roll calls, while the old one still serves the clients
// whose DNS is late. A server that has only just started is taken for a restart of the old one, since
// every restart would cost the longer wait otherwise. A stated lag is in the window already.
func (v *View) isStranger() bool {
	named := v.named()
	switch {
	case v.Stranger: // its stamp says so, or the one that it has from its predecessor
		return true
	case !v.Arrival.HostName || named.Lag > 0:
		return false
	case v.Arrival.Displacing:
		return true
	case v.Standing != ledger.Unstamped || v.Forgetting.SameServer:
		return false
	}
	tookOverALedger := named.Member && v.MaxTTL > 0 // every stamp stores limits
	return v.Arrival.LongRunning && !tookOverALedger || named.BroughtReplicas
}

// QuarantineFor returns the Length and Stranger of the quarantine that this ledger needs, if no
// lease is valid for longer than maxTTL. A predecessor may grant a whole lease at the last moment
// of the window. A lone server's leases end within a margin of its last look-up; see ValidUntil.
func (v *View) QuarantineFor(cfg *Settings, maxTTL time.Duration) ledger.QuarantineTerms {
	stranger := v.isStranger()
	length := maxTTL + LookUpMargin(maxTTL)
	if stranger {
		length += HostNameLag
	}
	if v.mayHavePredecessor() || v.Standing == ledger.Retired {
		length = maxTTL + v.Window()
	}
	return ledger.QuarantineTerms{Length: cfg.Drift.Quarantine(length), Stranger: stranger}
}
