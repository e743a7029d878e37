package redlock

import (
	"errors"

	"github.com/hashicorp/go-multierror"

	"github.com/quorate/quorate/internal/faults"
)

// Cause is the kind of reason for which a master gives no vote.
type Cause string

// The causes of the state [Failing].
const (
	CauseUnreachable Cause = "unreachable"   // no connection, or no answer in time
	CauseServerError Cause = "server-error"  // an error reply of no other kind, as while it loads its data
	CauseReplica     Cause = "replica"       // it is no master at present
	CauseMemory      Cause = "out-of-memory" // it refuses writes, having reached maxmemory
	CausePersistence Cause = "persistence"   // it refuses writes, as it cannot save to disk
	CauseMinReplicas Cause = "min-replicas"  // it refuses writes, for min-replicas-to-write
	CauseUnconfirmed Cause = "unconfirmed"   // no look-up names it as the master
	CauseReplicas    Cause = "replicas"      // too few of its replicas answer, so one may have been promoted
	CauseSentinels   Cause = "sentinels"     // no majority of its Sentinels names a master
)

// The causes of the state [Quarantined]. Only the client that saw a jump or a move waits it out.
const (
	CauseQuarantine Cause = "quarantine" // it may have lost its data; QuarantineError says how
	CauseClockStep  Cause = "clock-step" // this client saw its clock jump
	CauseMoved      Cause = "moved"      // this client saw another server at its address
)

// The causes of the state [Misconfigured]. CauseMasterList and CauseDuplicate stop all of a
// client's masters, and not just one.
const (
	CauseAccess     Cause = "access"      // it refuses the credentials, or the ACL denies a command or key
	CauseTLS        Cause = "tls"         // its certificate does not pass, or it refuses the client's
	CauseScripts    Cause = "scripts"     // it, or a proxy before it, does not run the script
	CauseMaxTTL     Cause = "max-ttl"     // the client's MaxTTL is below the one that it stores
	CauseMasterList Cause = "master-list" // other clients list too few of the same masters
	CauseDuplicate  Cause = "duplicate"   // two of the client's masters are one server
	CauseSetup      Cause = "setup"       // it is not the kind of server that it was given as, or none that can vote
)

// CauseOf returns the cause of the first master that an error of this package blames,
// or "" if it blames none. For each master's, pass it that master's [*MasterError].
func CauseOf(err error) Cause {
	if all, ok := errors.AsType[*multierror.Error](err); ok {
		for _, one := range all.Errors {
			if cause := CauseOf(one); cause != "" {
				return cause
			}
		}
	}
	if _, ok := errors.AsType[*QuarantineError](err); ok {
		return CauseQuarantine
	}
	if blamed, ok := errors.AsType[*MasterError](err); ok {
		return Cause(faults.CauseOf(blamed.Err))
	}
	if fault, ok := errors.AsType[*faults.Fault](err); ok {
		return Cause(fault.Cause)
	}
	return ""
}
