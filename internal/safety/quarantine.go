package safety

import (
	"time"

	"github.com/quorate/quorate/internal/ledger"
)

// HostNameLag is how long after the first client the last one is taken to see a host name move.
const HostNameLag = 30 * time.Second

// Arrival is what a client knows of how a server came to be at its address.
type Arrival struct {
	HostName    bool // the address is a host name, and not an IP address
	LongRunning bool // the server has been up for over HostNameLag
	// Displacing is set if this client saw the server before it go on as a primary, though this one was never
	// its replica.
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

// mayHavePredecessor reports whether another server of the same master may be running, and not know yet that
// this one has taken its place. A server that was promoted and has restarted since shows no sign of it.
// Sentinels remember the failover, but at a plain address nobody does, so there every server of a group is
// suspect.
func (v *View) mayHavePredecessor() bool {
	named := v.named()
	return v.Server.Promoted || named.Promoted || named.Servers > 1 || named.Lag > 0 || v.Arrival.Displacing
}

// isStranger reports whether the server may belong to another deployment than the one that its host name led to
// before.
//
// Suppose that the name moves to a new group, while Alice's DNS cache still leads her to the old one. Both
// groups pass their own roll calls, so she keeps her lease while Bob wins on the new group. A stranger
// therefore waits HostNameLag longer. No client can see such a move for certain, so the cases go by its signs.
func (v *View) isStranger() bool {
	named := v.named()
	switch {
	// The client that stamped this ledger, or its predecessor's, has found it to be one.
	case v.Stranger:
		return true
	// DNS cannot be late for an IP address, and a stated lag is in the window already.
	case !v.Arrival.HostName || named.Lag > 0:
		return false
	// This client has seen both servers run as primaries.
	case v.Arrival.Displacing:
		return true
	// Whoever stamped it has judged that already, or it is the very server that this client saw voting.
	case v.Standing != ledger.Unstamped || v.Forgetting.SameServer:
		return false
	}
	// A server that has long been running without this master's ledger has come from elsewhere, and so has one
	// with replicas of its own. One that has only just started is taken for a restart of the old one, since
	// every restart would cost the longer wait otherwise.
	tookOverALedger := named.Member && v.MaxTTL > 0 // every stamp stores limits
	return v.Arrival.LongRunning && !tookOverALedger || named.BroughtReplicas
}

// QuarantineFor returns the Length and Stranger of the quarantine that this ledger needs, if no lease is valid
// for longer than maxTTL. It lasts until every lease has ended that may rest on a vote which the ledger lacks.
func (v *View) QuarantineFor(cfg *Settings, maxTTL time.Duration) ledger.QuarantineTerms {
	stranger := v.isStranger()
	// A lone server's leases end within maxTTL and a margin of its last look-up; see ValidUntil.
	length := maxTTL + LookUpMargin(maxTTL)
	if stranger {
		length += HostNameLag
	}
	if v.mayHavePredecessor() || v.Standing == ledger.Retired {
		// Alice may renew on the predecessor at the last moment of the window, and get a whole lease.
		length = maxTTL + v.Window()
	}
	return ledger.QuarantineTerms{Length: cfg.Drift.Quarantine(length), Stranger: stranger}
}
