package master

import (
	"errors"
	"fmt"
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

// ConfigError is a fault that no retry mends.
type ConfigError struct {
	msg string
	// MaxTTL is set if the client's MaxTTL is refused. Such a client neither
	// starts nor ends a quarantine, on any master.
	MaxTTL bool
}

func (e *ConfigError) Error() string { return e.msg }

// Misconfigured formats a *ConfigError.
func Misconfigured(format string, args ...any) error {
	return &ConfigError{msg: fmt.Sprintf(format, args...)}
}

// LimitError says that a semaphore is in use with another number of permits.
type LimitError struct{ InUse int }

func (e *LimitError) Error() string { return fmt.Sprintf("in use with %d permits", e.InUse) }

// IsConfig reports whether err is a fault that no retry mends.
func IsConfig(err error) bool {
	_, config := errors.AsType[*ConfigError](err)
	_, limit := errors.AsType[*LimitError](err)
	return config || limit
}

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

// StepError says that a master's clock has jumped, so that its votes may have
// expired early.
type StepError struct {
	Size time.Duration
}

func (e *StepError) Error() string {
	return fmt.Sprintf("its clock stepped by %v, so its votes do not count for one MaxTTL", e.Size.Round(time.Millisecond))
}

var errMoved = errors.New("another server answered here a moment ago, so its votes do not count for one MaxTTL")

// IsDistrust reports whether err means that this client has seen a master's
// clock or address change, and waits that out by itself.
func IsDistrust(err error) bool {
	_, step := errors.AsType[*StepError](err)
	return step || errors.Is(err, errMoved)
}

// isReply reports whether err is an error reply from a server, not a network fault.
func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// explain sorts a server's error reply into configuration and passing faults.
func explain(err error) error {
	// An "unknown command" reply repeats the arguments, and those of AUTH are secret.
	msg, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	for _, sign := range []string{"NOAUTH", "WRONGPASS", "NOPERM", "DENIED", "CROSSSLOT", "unknown command",
		"AUTH", "invalid password", "can't run this command", "ACL failure", "DB index"} {
		if strings.Contains(msg, sign) {
			return Misconfigured("the server refuses this client: %s", msg)
		}
	}
	return errors.New(msg)
}

// ErrReplica is the fault of a server that is not a master at present.
var ErrReplica = errors.New("it is a replica, not a master")

// Outwaited reports whether err is a quarantine whose time is over, so that every
// vote which the master forgot has run out.
func Outwaited(err error) bool {
	quarantine, ok := errors.AsType[*QuarantineError](err)
	return ok && quarantine.Left == 0
}
