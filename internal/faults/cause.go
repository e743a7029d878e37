package faults

import (
	"errors"
	"fmt"
	"slices"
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
	CauseReplicas    Cause = "replicas"
	CauseSentinels   Cause = "sentinels"

	CauseQuarantine Cause = "quarantine"
	CauseClockStep  Cause = "clock-step"
	CauseMoved      Cause = "moved"

	CauseAccess     Cause = "access"
	CauseTLS        Cause = "tls"
	CauseScripts    Cause = "scripts"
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

// Misconfigured formats a *Fault with CauseSetup, as for an address that leads to the wrong kind of server.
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
	return CauseUnreachable
}

// IsConfig reports whether err is a fault that no retry mends.
func IsConfig(err error) bool {
	return slices.Contains([]Cause{CauseAccess, CauseTLS, CauseScripts, CauseMaxTTL, CauseMasterList, CauseDuplicate, CauseSetup}, CauseOf(err))
}

// IsWait reports whether err is a fault that ends by itself, after a known time.
func IsWait(err error) bool {
	cause := CauseOf(err)
	return cause == CauseQuarantine || cause == CauseClockStep || cause == CauseMoved
}
