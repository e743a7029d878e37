package master

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Why an operation was not sent.
var (
	ErrStopped   = errors.New("the client is closed")
	errExpired   = errors.New("not sent in time")
	errOvertaken = errors.New("not sent, as the vote was released first")
	errBacklog   = errors.New("too many operations are waiting for this master")
	errSilent    = errors.New("not answering")
)

// LimitError says that a semaphore is in use with another number of permits.
type LimitError struct{ InUse int }

func (e *LimitError) Error() string { return fmt.Sprintf("in use with %d permits", e.InUse) }

// QuarantineError says that a master gives no vote because it may have forgotten
// some: it is new, or was restarted, flushed or promoted.
type QuarantineError struct {
	Left time.Duration // until it may vote
	due  bool
}

func (e *QuarantineError) Error() string {
	return fmt.Sprintf("in quarantine for another %v, as it is new or may have lost its data",
		(e.Left + 99*time.Millisecond).Truncate(100*time.Millisecond))
}

// NeedsTending reports whether err is a quarantine that has to be started or ended.
func NeedsTending(err error) bool {
	quarantine, ok := err.(*QuarantineError) //nolint:errorlint // never wrapped, and checked on every reply
	return ok && quarantine.due
}

func clockStepped(size time.Duration) error {
	return Faultf(CauseClockStep, "its clock stepped by %v, so its votes do not count for one MaxTTL", size.Round(time.Millisecond))
}

var errMoved = Faultf(CauseMoved, "another server answered here a moment ago, so its votes do not count for one MaxTTL")

// isReply reports whether err is an error reply from a server, not a network fault.
func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// signs are the parts of a server's error replies that tell their cause.
var signs = []struct {
	cause Cause
	intro string
	parts []string
}{
	{CauseAccess, "the server refuses this client: ", []string{
		"NOAUTH", "WRONGPASS", "NOPERM", "DENIED", "AUTH", "invalid password", "can't run this command", "can't access", "ACL failure",
	}},
	{CauseSetup, "the server refuses this client: ", []string{"CROSSSLOT", "unknown command", "DB index"}},
	{CauseMemory, "it is out of memory, and refuses writes: ", []string{"OOM "}},
	{CausePersistence, "it cannot save its data, and refuses writes: ", []string{"MISCONF "}},
	{CauseMinReplicas, "it has fewer replicas than min-replicas-to-write, and refuses writes: ", []string{"NOREPLICAS "}},
	{CauseReplica, "it is a replica, not a master: ", []string{"READONLY "}},
}

// explain gives a server's error reply its cause.
func explain(err error) error {
	// An "unknown command" reply repeats the arguments, and those of AUTH are secret.
	msg, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	for _, sign := range signs {
		if slices.ContainsFunc(sign.parts, func(part string) bool { return strings.Contains(msg, part) }) {
			return &Fault{sign.cause, sign.intro + msg}
		}
	}
	return &Fault{CauseServerError, msg}
}

// ErrReplica is the fault of a server that is not a master at present.
var ErrReplica = Faultf(CauseReplica, "it is a replica, not a master")

// Outwaited reports whether err is a quarantine whose time is over, so that every
// vote which the master forgot has run out.
func Outwaited(err error) bool {
	quarantine, ok := errors.AsType[*QuarantineError](err)
	return ok && quarantine.Left == 0
}
