package faults

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Reason is what has led to a quarantine, as far as a client can tell. It is a clause for people to read.
type Reason string

// The reasons. A ledger does not record one, so a client that knew the server before can tell more.
const (
	ReasonStarted            Reason = "it has just started: a first start, or a restart"
	ReasonUnused             Reason = "it has no record of earlier locks: a first use, or a flush"
	ReasonRestarted          Reason = "it has restarted, or a new server has its address"
	ReasonMigrated           Reason = "it has restarted, or the slot has moved to it"
	ReasonFlushed            Reason = "it was flushed, or its ledger was deleted or evicted"
	ReasonRegrouped          Reason = "its replicas have changed, or it was flushed"
	ReasonPromoted           Reason = "it was promoted in a failover"
	ReasonPromotedOrMigrated Reason = "it was promoted in a failover, or the slot has moved to it"
	ReasonUnknown            Reason = "a failover, a restart or a flush may have cost it some locks"
)

// QuarantineError says that a master gives no vote because it may have forgotten some.
type QuarantineError struct {
	Left   time.Duration // until it may vote
	Reason Reason
	// Stranger is set if the wait is longer because a host name may have moved to another deployment.
	Stranger bool
	// Replicated is set if the server has replicas that must answer a roll call. One that keeps attaching again
	// can then restart the quarantine, so the message says so.
	Replicated bool
	// Due is set if a client has to act: to start the quarantine, amend it or end it.
	Due bool
}

func (e *QuarantineError) Error() string {
	msg := fmt.Sprintf("in quarantine for another %v, as %s",
		(e.Left + 99*time.Millisecond).Truncate(100*time.Millisecond), cmp.Or(e.Reason, ReasonUnknown))
	if e.Replicated {
		msg += "; a replica that keeps attaching again restarts the wait, and must be mended or stopped"
	}
	if e.Stranger {
		msg += "; that includes 30s in which its host name may still lead other clients to another server: " +
			"if no other has ever had this name, `redlock init --new` spares them"
	}
	return msg
}

// QuarantineDue reports whether err is a quarantine that has to be started or ended.
func QuarantineDue(err error) bool {
	quarantine, ok := err.(*QuarantineError) //nolint:errorlint // never wrapped, and checked on every reply
	return ok && quarantine.Due
}

// Outwaited reports whether err is a quarantine whose time is over, so that every
// vote which the master forgot has run out.
func Outwaited(err error) bool {
	quarantine, ok := errors.AsType[*QuarantineError](err)
	return ok && quarantine.Left == 0
}
