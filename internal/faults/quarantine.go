package faults

import (
	"errors"
	"fmt"
	"time"
)

// QuarantineError says that a master gives no vote because it may have forgotten
// some: it is new, or was restarted, flushed or promoted.
type QuarantineError struct {
	Left time.Duration // until it may vote
	// Stranger is set if it is longer because a host name may have moved to another deployment.
	Stranger bool
	// Replicated is set if its replicas must answer a roll call, so that they can restart it.
	Replicated bool
	Due        bool // a client has to start it, amend it or end it
}

func (e *QuarantineError) Error() string {
	msg := fmt.Sprintf("in quarantine for another %v, as it is new or may have lost its data",
		(e.Left + 99*time.Millisecond).Truncate(100*time.Millisecond))
	if e.Replicated {
		msg += ", or a replica has attached again; one that keeps doing so restarts the wait, and must be mended or stopped"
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
