package main

import (
	"context"
	"errors"
	"os"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/redlock"
)

// advice is the check that each cause belongs to, and its mend.
var advice = map[redlock.Cause]struct{ check, mend string }{
	redlock.CauseUnreachable: {"reachability", "see that the server is running, and can be reached from here"},
	redlock.CauseServerError: {"reachability", "wait if it is loading or busy, and else look at its log; a proxy must pass EVAL and EVALSHA on"},
	redlock.CauseReplica:     {"role", "list its master instead, or a redis+sentinel:// URL if the role moves"},
	redlock.CauseMemory:      {"writes", "free memory, or raise maxmemory"},
	redlock.CausePersistence: {"writes", "mend its disk, or turn persistence off: locks need none"},
	redlock.CauseMinReplicas: {"writes", "bring its replicas back, or lower min-replicas-to-write: locks need none"},
	redlock.CauseUnconfirmed: {"look-up", "see that it takes new connections, and that its Sentinels or the Cluster's masters can be reached"},
	redlock.CauseReplicas:    {"replicas", "keep its replicas running, and have two, or set REDLOCK_ADDRESS_LAG; after removing some for good, run `redlock init --servers N`"},
	redlock.CauseSentinels:   {"sentinels", "bring the Sentinels back; if some are gone for good, run SENTINEL RESET on each of the others, 30 s apart"},
	redlock.CauseQuarantine:  {"quarantine", "wait; `redlock init` returns when it can vote"},
	redlock.CauseClockStep:   {"clock", "wait, and set NTP to slew and not to step"},
	redlock.CauseMoved:       {"quarantine", "wait; `redlock init` returns when it can vote"},
	redlock.CauseAccess:      {"acl", "check the user and the password, and the ACL in docs/guides/deploying.md"},
	redlock.CauseTLS:         {"tls", "correct --cacert, --cert, --key or --sni, the URL, or the server's certificate, as the fault says"},
	redlock.CauseScripts:     {"scripts", "allow Lua scripts on it and on any proxy, or list a server that runs them"},
	redlock.CauseMaxTTL:      {"max-ttl", "set " + maxTTLVar + " to the stored value, wherever redlock runs"},
	redlock.CauseMasterList:  {"master-list", "give all clients the same list of masters"},
	redlock.CauseDuplicate:   {"duplicate", "take one of the two addresses off every client's list"},
	redlock.CauseSetup:       {"configuration", "correct this master's address or set-up"},
}

func timedOut(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, fleet.ErrNoAnswer)
}
