package server

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/ledger"
)

// Why an operation was not sent.
var (
	ErrStopped      = errors.New("the client is closed")
	ErrNoConnection = errors.New("the borrowed client had no connection in time")
	errExpired      = errors.New("not sent in time")
	errOvertaken    = errors.New("not sent, as the vote was released first")
	errBacklog      = errors.New("too many operations are waiting for this master")
	errSilent       = errors.New("not answering")
)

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

// QuarantineDue reports whether err is a quarantine that has to be started or ended.
func QuarantineDue(err error) bool {
	quarantine, ok := err.(*QuarantineError) //nolint:errorlint // never wrapped, and checked on every reply
	return ok && quarantine.due
}

func noLock(sign string) error {
	what := map[string]string{"type": "is no string", "lasting": "has no expiry"}[sign]
	return Misconfigured("a key of that name exists and %s, so it is no lock: choose another name, or a prefix", what)
}

func lowMaxTTL(own, stored time.Duration) error {
	return Faultf(CauseMaxTTL, "this client's MaxTTL of %v is below the deployment's %v: set it to %[2]v "+
		"(WithMaxTTL, or REDLOCK_MAX_TTL), or lower the deployment's with `redlock init --max-ttl`", own, stored)
}

func otherList(own, other int) error {
	noun := "masters"
	if own == 1 {
		noun = "master"
	}
	return Faultf(CauseMasterList, "this client lists %d %s, and others list %d, so their majorities need not meet: "+
		"give all clients the same list, and add or remove one master at a time; "+
		"or to start over, stop all clients and delete the ledgers", own, noun, other)
}

// unwritable returns why a probed server would store no vote, or nil.
func unwritable(answer string) error {
	probed, err := ledger.ParseProbe(answer)
	// Without channels, waiters only poll.
	needed := slices.DeleteFunc(probed.Denied, func(command string) bool { return command == "PUBLISH" || command == "SUBSCRIBE" })
	switch {
	case len(needed) > 0:
		return Faultf(CauseAccess, "the ACL denies %s", strings.Join(needed, ", "))
	case probed.Refusal != "":
		return Explain(errors.New(probed.Refusal))
	}
	return err
}

func clockStepped(size time.Duration) error {
	return Faultf(CauseClockStep, "its clock stepped by %v, so its votes do not count for one MaxTTL", size.Round(time.Millisecond))
}

var errMoved = Faultf(CauseMoved, "another server answered here a moment ago, so its votes do not count for one MaxTTL")

// IsReply reports whether err is an error reply from a server, not a network fault.
func IsReply(err error) bool {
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
	{CauseSetup, "this is a Redis Cluster: give it as one, or use a prefix with a hash tag, such as {locks}: ", []string{"CROSSSLOT"}},
	{CauseSetup, "the server refuses this client: ", []string{"DB index"}},
	{CauseMemory, "it is out of memory, and refuses writes: ", []string{"OOM "}},
	{CausePersistence, "it cannot save its data, and refuses writes: ", []string{"MISCONF "}},
	{CauseMinReplicas, "it has fewer replicas than min-replicas-to-write, and refuses writes: ", []string{"NOREPLICAS "}},
	{CauseReplica, "it is a replica, not a master: ", []string{"READONLY "}},
}

// Servers and proxies each have their own words for what they will never do. A reply
// with none of these may be of a passing fault, such as a proxy's whose server is down.
var (
	refusal = regexp.MustCompile(`(?i)unknown (redis )?command|unsupported|not support|not allowed|not permitted|disabled|forbidden|` +
		`bad lua script|error compiling script|undeclared key`)
	ofScript = regexp.MustCompile(`(?i)eval|script|lua`)
	ofLogin  = regexp.MustCompile(`NOAUTH|WRONGPASS|invalid password`)
)

// Explain gives a server's error reply its cause.
func Explain(err error) error {
	// An "unknown command" reply repeats the arguments, and those of AUTH are secret.
	msg, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	for _, sign := range signs {
		if slices.ContainsFunc(sign.parts, func(part string) bool { return strings.Contains(msg, part) }) {
			return &Fault{sign.cause, sign.intro + msg}
		}
	}
	switch refused := refusal.MatchString(msg); {
	case refused && ofScript.MatchString(msg):
		return Faultf(CauseScripts, "it does not run the Lua script that every lock needs (%s): "+
			"allow EVAL and EVALSHA, and the commands of the ACL in docs/operations.md, on the server and any proxy before it", msg)
	case refused:
		return Misconfigured("the server refuses this client: %s", msg)
	}
	return &Fault{CauseServerError, msg}
}

// Advise adds the mend to an error of connecting, where one is known.
func (s *Shared) Advise(err error) error {
	if s.LoginAdvice != "" && CauseOf(err) == CauseAccess && ofLogin.MatchString(err.Error()) {
		return Faultf(CauseAccess, "%v (%s)", err, s.LoginAdvice)
	}
	return ExplainTLS(err)
}

// ExplainInfo is Explain for INFO, without which no server can vote. It leaves any error
// alone that is no reply.
func ExplainInfo(err error) error {
	if err == nil || !IsReply(err) {
		return err
	}
	explained := Explain(err)
	msg := explained.Error()
	switch {
	case redis.IsLoadingError(err) || redis.IsMaxClientsError(err) || strings.Contains(msg, "BUSY"):
		return explained
	case strings.Contains(msg, "AUTH") || strings.Contains(msg, "WRONGPASS") || strings.Contains(msg, "DB index"):
		return explained
	case CauseOf(explained) == CauseAccess:
		return Faultf(CauseAccess, "INFO is needed to notice a restart, and the ACL withholds it (%s): allow it, %s", msg, BestEffortAdvice)
	}
	return Misconfigured("INFO is needed to notice a restart, and the server or a proxy withholds it (%s): use one that has it, %s",
		msg, BestEffortAdvice)
}

// ErrReplica is the fault of a server that is not a master at present.
var ErrReplica = Faultf(CauseReplica, "it is a replica, not a master")

// Outwaited reports whether err is a quarantine whose time is over, so that every
// vote which the master forgot has run out.
func Outwaited(err error) bool {
	quarantine, ok := errors.AsType[*QuarantineError](err)
	return ok && quarantine.Left == 0
}
