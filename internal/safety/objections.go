package safety

import (
	"time"

	"github.com/quorate/quorate/internal/faults"
)

// These say why a server is not confirmed as the one that stands for the master.
var (
	ErrDeposed  = faults.Faultf(faults.CauseUnconfirmed, "another server has taken its place")
	errNotFinal = faults.Faultf(faults.CauseUnconfirmed, "its quarantine cannot begin before more of the Cluster's masters answer")
	errLapsed   = faults.Faultf(faults.CauseUnconfirmed, "it has not been confirmed as the master lately")
)

func noLock(sign string) error {
	what := map[string]string{"type": "is no string", "lasting": "has no expiry"}[sign]
	return faults.Misconfigured("a key of that name exists and %s, so it is no lock: choose another name, or a prefix", what)
}

func lowMaxTTL(own, stored time.Duration) error {
	return faults.Faultf(faults.CauseMaxTTL, "this client's MaxTTL of %v is below the deployment's %v: set it to %[2]v "+
		"(WithMaxTTL, or REDLOCK_MAX_TTL), or lower the deployment's with `redlock init --max-ttl`", own, stored)
}

// OtherList is the fault of a master that serves clients with another list of masters.
func OtherList(own, other int) error {
	noun := "masters"
	if own == 1 {
		noun = "master"
	}
	return faults.Faultf(faults.CauseMasterList, "this client lists %d %s, and others list %d, "+
		"with too few in common for their majorities to meet: "+
		"give all clients the same list; to change it, add, remove or swap one master other than the first of two, "+
		"and run only that list for MaxTTL + 10 s before the next change; "+
		"a master that joins the list must have no ledger from before; "+
		"or to start over, stop all clients and delete the ledgers", own, noun, other)
}

func clockStepped(size time.Duration) error {
	return faults.Faultf(faults.CauseClockStep, "its clock stepped by %v, so its votes do not count for one MaxTTL", size.Round(time.Millisecond))
}

var errMoved = faults.Faultf(faults.CauseMoved, "another server answered here a moment ago, so its votes do not count for one MaxTTL")
