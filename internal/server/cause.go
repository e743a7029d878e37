package server

import (
	"errors"
	"fmt"
)

// Cause is the kind of reason for which a master gives no vote.
type Cause string

// The causes. Package redlock says what each means.
const (
	CauseUnreachable Cause = "unreachable"
	CauseServerError Cause = "server-error"
	CauseReplica     Cause = "replica"
	CauseMemory      Cause = "out-of-memory"
	CausePersistence Cause = "persistence"
	CauseMinReplicas Cause = "min-replicas"
	CauseUnconfirmed Cause = "unconfirmed"
	CauseSentinels   Cause = "sentinels"

	CauseQuarantine Cause = "quarantine"
	CauseClockStep  Cause = "clock-step"
	CauseMoved      Cause = "moved"

	CauseAccess     Cause = "access"
	CauseMaxTTL     Cause = "max-ttl"
	CauseMasterList Cause = "master-list"
	CauseDuplicate  Cause = "duplicate"
	CauseSetup      Cause = "setup"
)

// Fault is an error whose cause is known.
type Fault struct {
	Cause Cause
	msg   string
}

func (f *Fault) Error() string { return f.msg }

// Faultf formats a *Fault.
func Faultf(cause Cause, format string, args ...any) error {
	return &Fault{cause, fmt.Sprintf(format, args...)}
}

// Misconfigured formats a *Fault of a server that is not what it was given as.
func Misconfigured(format string, args ...any) error { return Faultf(CauseSetup, format, args...) }

// CauseOf returns the cause of a master's error, or "" for nil.
func CauseOf(err error) Cause {
	if err == nil {
		return ""
	}
	if fault, ok := errors.AsType[*Fault](err); ok {
		return fault.Cause
	}
	if _, ok := errors.AsType[*QuarantineError](err); ok {
		return CauseQuarantine
	}
	if _, ok := errors.AsType[*LimitError](err); ok {
		return CauseSetup
	}
	return CauseUnreachable
}

// IsConfig reports whether err is a fault that no retry mends.
func IsConfig(err error) bool {
	switch CauseOf(err) {
	case CauseAccess, CauseMaxTTL, CauseMasterList, CauseDuplicate, CauseSetup:
		return true
	default:
		return false
	}
}

// IsDistrust reports whether err means that this client has seen a master's
// clock or address change, and waits that out by itself.
func IsDistrust(err error) bool {
	cause := CauseOf(err)
	return cause == CauseClockStep || cause == CauseMoved
}
