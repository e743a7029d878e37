package server

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
)

// These say why an operation was not sent.
var (
	ErrStopped      = errors.New("the client is closed")
	ErrNoConnection = errors.New("the borrowed client had no connection in time")
	errExpired      = errors.New("not sent in time")
	errOvertaken    = errors.New("not sent, as the vote was released first")
	errBacklog      = errors.New("too many operations are waiting for this master")
	ErrSilent       = errors.New("not answering")
)

// unwritable returns why a probed server would store no vote, or nil.
func unwritable(answer string) error {
	probed, err := ledger.ParseProbe(answer)
	// Without channels, waiters only poll.
	needed := slices.DeleteFunc(probed.Denied, func(command string) bool { return command == "PUBLISH" || command == "SUBSCRIBE" })
	switch {
	case len(needed) > 0:
		return faults.Faultf(faults.CauseAccess, "the ACL denies %s", strings.Join(needed, ", "))
	case probed.Refusal != "":
		return Explain(errors.New(probed.Refusal))
	}
	return err
}

// IsReply reports whether err is an error reply from a server, not a network fault.
func IsReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// signs are the parts of a server's error replies that tell their cause.
var signs = []struct {
	cause faults.Cause
	intro string
	parts []string
}{
	{faults.CauseAccess, "the server refuses this client: ", []string{
		"NOAUTH", "WRONGPASS", "NOPERM", "DENIED", "AUTH", "invalid password", "can't run this command", "can't access", "ACL failure",
	}},
	{faults.CauseSetup, "this is a Redis Cluster: give it as one, or use a prefix with a hash tag, such as {locks}: ", []string{"CROSSSLOT"}},
	{faults.CauseSetup, "the server refuses this client: ", []string{"DB index"}},
	{faults.CauseMemory, "it is out of memory, and refuses writes: ", []string{"OOM "}},
	{faults.CausePersistence, "it cannot save its data, and refuses writes: ", []string{"MISCONF "}},
	{faults.CauseMinReplicas, "it has fewer replicas than min-replicas-to-write, and refuses writes: ", []string{"NOREPLICAS "}},
	{faults.CauseReplica, "it is a replica, not a master: ", []string{"READONLY "}},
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
			return faults.Faultf(sign.cause, "%s%s", sign.intro, msg)
		}
	}
	switch refused := refusal.MatchString(msg); {
	case refused && ofScript.MatchString(msg):
		return faults.Faultf(faults.CauseScripts, "it does not run the Lua script that every lock needs (%s): "+
			"allow EVAL and EVALSHA, and the commands of the ACL in docs/guides/deploying.md, on the server and any proxy before it", msg)
	case refused:
		return faults.Misconfigured("the server refuses this client: %s", msg)
	}
	return faults.Faultf(faults.CauseServerError, "%s", msg)
}

// explainReply is Explain for an error that may also be the network's.
func explainReply(err error) error {
	if IsReply(err) {
		return Explain(err)
	}
	return err
}

// Advise adds the mend to an error of connecting, where one is known.
func (s *Shared) Advise(err error) error {
	if s.LoginAdvice != "" && faults.CauseOf(err) == faults.CauseAccess && ofLogin.MatchString(err.Error()) {
		return faults.Faultf(faults.CauseAccess, "%v (%s)", err, s.LoginAdvice)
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
	case faults.CauseOf(explained) == faults.CauseAccess:
		return faults.Faultf(faults.CauseAccess, "INFO is needed to notice a restart, and the ACL withholds it (%s): allow it, %s", msg, BestEffortAdvice)
	}
	return faults.Misconfigured("INFO is needed to notice a restart, and the server or a proxy withholds it (%s): use one that has it, %s",
		msg, BestEffortAdvice)
}

// These say why an address is not the one server that it was given as.
var (
	errSeveralServers = faults.Misconfigured("a different server answers each time: connect to one server, not to a proxy for several; %s", BestEffortAdvice)
	errSentinel       = faults.Misconfigured("this is a Sentinel: use a redis+sentinel:// URL")
	errClusterNode    = faults.Misconfigured("this is one node of a Redis Cluster: use a redis+cluster:// URL, or a cluster client")
)

// ErrReplica is the fault of a server that is not a primary at present.
var ErrReplica = faults.Faultf(faults.CauseReplica, "it is a replica, not a master")
