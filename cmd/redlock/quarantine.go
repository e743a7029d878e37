package main

import (
	"errors"

	"github.com/quorate/quorate/redlock"
)

// quarantineReason says what has happened to the first master in quarantine that an error blames.
func quarantineReason(err error) string {
	quarantine, found := errors.AsType[*redlock.QuarantineError](err)
	if !found {
		return reason(err)
	}
	return quarantine.Reason
}
