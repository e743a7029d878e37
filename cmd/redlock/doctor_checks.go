package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/redlock"
)

const (
	slowLatency        = 100 * time.Millisecond
	largeClockOffset   = time.Second
	oldestMajorVersion = 7
)

type severity string

const (
	fault   severity = "fault" // the master gives no vote
	warning severity = "warning"
)

type finding struct {
	Check    string   `json:"check"`
	Severity severity `json:"severity"`
	Problem  string   `json:"problem"`
	Mend     string   `json:"mend"`
}

// exam is the checks of one master. They correct State to what a client that locks would find.
type exam struct {
	redlock.MasterStatus
	twin     bool          // an earlier master is the same server
	largest  time.Duration // of the stored MaxTTLs
	wanted   duration
	findings []finding
}

func (e *exam) find(check string, s severity, problem, mend string) {
	e.findings = append(e.findings, finding{check, s, problem, mend})
}

func (e *exam) run() {
	e.checkVote()
	if e.RunID != "" {
		e.checkACL()
		e.checkServer()
		e.checkMaxTTL()
	}
}

func (e *exam) checkVote() {
	_, quarantined := errors.AsType[*redlock.QuarantineError](e.Err)
	switch problem := reason(e.Err); {
	case e.Err == nil:
	case e.twin:
		e.find("duplicate", fault, problem, "take one of the two addresses off every client's list")
	case quarantined && e.Unmarked:
		e.find("quarantine", fault, "it is new or has lost its data, and its quarantine has not begun", "run `redlock init`")
	case quarantined && e.QuarantineLeft == 0:
		e.State = redlock.Voting // the next client that locks admits it
	case e.State == redlock.Quarantined:
		e.find("quarantine", fault, problem, "wait; `redlock init` returns when it can vote")
	case e.wanted.given && e.wanted.value < e.MaxTTL:
		e.find("max-ttl", fault, problem, "leave out --max-ttl and "+maxTTLVar+", or give the stored value")
	case strings.Contains(problem, "is a replica"):
		e.find("role", fault, problem, "list its master instead, or a redis+sentinel:// URL if the role moves")
	case strings.Contains(problem, "refuses this client"):
		e.find("acl", fault, problem, "check the URL's user and password, and the ACL in docs/operations.md")
	case e.State == redlock.Misconfigured:
		e.find("configuration", fault, problem, "correct this master's address or set-up")
	default:
		e.find("reachability", fault, problem, "see that the server is running, and can be reached from here")
	}
}

func (e *exam) checkACL() {
	var needed, forWaking []string
	for _, command := range e.Denied {
		if command = strings.ToLower(command); slices.Contains([]string{"publish", "subscribe", "ping"}, command) {
			forWaking = append(forWaking, command)
		} else {
			needed = append(needed, command)
		}
	}
	if len(needed) > 0 {
		e.State = redlock.Misconfigured
		e.find("acl", fault, "the ACL denies "+strings.Join(needed, ", "), "ACL SETUSER <user> +"+strings.Join(needed, " +"))
	}
	if len(forWaking) > 0 {
		e.find("acl", warning, "the ACL denies "+strings.Join(forWaking, ", ")+", so waiters poll",
			"ACL SETUSER <user> &<prefix>quorate:v1:wake:* +publish +subscribe +ping")
	}
}

func (e *exam) checkServer() {
	if e.Latency > slowLatency {
		e.find("latency", warning, fmt.Sprintf("it took %v to answer", brief(e.Latency)), "look at its load (SLOWLOG GET), and at the network")
	}
	major, _, _ := strings.Cut(e.Version, ".")
	if n, err := strconv.Atoi(major); err != nil || n < oldestMajorVersion {
		e.find("version", warning, fmt.Sprintf("version %q is untested, and its ACL cannot be checked", e.Version), "upgrade to Redis 7 or later")
	}
	if e.ClockOffset.Abs() > largeClockOffset {
		e.find("clock", warning, fmt.Sprintf("its clock is %v from this machine's; a step to correct that expires votes early", brief(e.ClockOffset.Abs())),
			"run NTP on both, set to slew and not to step")
	}
	if strings.HasPrefix(e.EvictionPolicy, "allkeys") {
		e.find("eviction", warning, e.EvictionPolicy+" may evict the ledger, which costs this master a quarantine",
			"set maxmemory-policy to noeviction or a volatile-* policy")
	}
}

func (e *exam) checkMaxTTL() {
	switch {
	case e.MaxTTL == 0:
	case e.MaxTTL < e.largest:
		e.find("max-ttl", warning, fmt.Sprintf("it stores a MaxTTL of %v, and another master %v", e.MaxTTL, e.largest),
			fmt.Sprintf("run `redlock init --max-ttl %v`, or finish the change that was begun", e.largest))
	case e.wanted.value > e.MaxTTL:
		e.find("max-ttl", warning, fmt.Sprintf("it stores a MaxTTL of %v, and refuses longer TTLs", e.MaxTTL),
			fmt.Sprintf("once all clients have the new MaxTTL, run `redlock init --max-ttl %v`", e.wanted.value))
	}
}
