package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/master"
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
	largest    time.Duration // of the stored MaxTTLs
	own        duration      // the MaxTTL that commands here go by
	bestEffort bool          // no INFO was read
	findings   []finding
}

func (e *exam) find(check string, s severity, problem, mend string) {
	e.findings = append(e.findings, finding{check, s, problem, mend})
}

func (e *exam) run() {
	e.checkVote()
	if cause := redlock.CauseOf(e.Warning); cause != "" && cause != e.Cause {
		e.find(advice[cause].check, warning, reason(e.Warning), advice[cause].mend)
	}
	if e.RunID != "" {
		e.checkChannels()
		e.checkTiming()
	}
	if e.RunID != "" && !e.bestEffort {
		e.checkServer()
		e.checkMaxTTL()
	}
}

func (e *exam) checkVote() {
	switch quarantined := e.Cause == redlock.CauseQuarantine; {
	case e.Err == nil:
	case quarantined && e.Unmarked:
		e.find("quarantine", fault, quarantineReason(e.Err)+"; no strict client has begun its quarantine",
			"run `redlock init`; or if it is only for best-effort locks, add --best-effort")
	case quarantined && e.QuarantineLeft == 0:
		e.State = redlock.Voting // the next client that locks admits it
	case e.Cause == redlock.CauseAccess && len(e.deniedCommands(false)) > 0:
		e.find("acl", fault, reason(e.Err), "ACL SETUSER <user> +"+strings.Join(e.deniedCommands(false), " +"))
	case master.HungUp(e.Err):
		e.find("reachability", fault, "it takes a connection, and then closes it ("+reason(e.Err)+")",
			"use rediss:// if this port speaks TLS; if it is a proxy, see that its server is up, and that it passes INFO, EVAL and EVALSHA on")
	case e.Cause == redlock.CauseUnreachable && timedOut(e.Err):
		e.find("reachability", fault, reason(e.Err),
			advice[e.Cause].mend+"; raise --round-timeout if it is far away")
	default:
		e.find(advice[e.Cause].check, fault, reason(e.Err), advice[e.Cause].mend)
	}
}

// deniedCommands returns those that only wake waiters, or else the others.
func (e *exam) deniedCommands(forWaking bool) (commands []string) {
	for _, command := range e.Denied {
		command = strings.ToLower(command)
		if slices.Contains([]string{"publish", "subscribe"}, command) == forWaking {
			commands = append(commands, command)
		}
	}
	return commands
}

func (e *exam) checkChannels() {
	if denied := e.deniedCommands(true); len(denied) > 0 {
		e.find("acl", warning, "the ACL denies "+strings.Join(denied, ", ")+", so waiters poll",
			"ACL SETUSER <user> &<prefix>quorate:v1:wake:* +publish +subscribe +pubsub|numsub +ping")
	}
}

func (e *exam) checkTiming() {
	if e.Latency > slowLatency {
		e.find("latency", warning, fmt.Sprintf("it took %v to answer", brief(e.Latency)), "look at its load (SLOWLOG GET), and at the network")
	}
	if e.ClockOffset.Abs() > largeClockOffset {
		e.find("clock", warning, fmt.Sprintf("its clock is %v from this machine's; a step to correct that expires votes early", brief(e.ClockOffset.Abs())),
			"run NTP on both, set to slew and not to step")
	}
}

func (e *exam) checkServer() {
	major, _, _ := strings.Cut(e.Version, ".")
	if n, err := strconv.Atoi(major); err != nil || n < oldestMajorVersion {
		e.find("version", warning, fmt.Sprintf("version %q is untested, and its ACL cannot be checked", e.Version), "upgrade to Redis 7 or later")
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
	case e.own.given && e.own.value > e.MaxTTL:
		e.find("max-ttl", warning, fmt.Sprintf("it stores a MaxTTL of %v, so no lease is valid for longer between renewals", e.MaxTTL),
			fmt.Sprintf("once all clients have the new MaxTTL, run `redlock init --max-ttl %v`", e.own.value))
	}
}
