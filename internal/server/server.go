package server

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// MaxMasters is how many masters a client may have.
const MaxMasters = 15

// Config is shared by all masters of a client, and never changed once in use.
type Config struct {
	safety.Settings
	Layout   ledger.Layout
	Timeout  time.Duration // of one call to a server, and of a round
	ClientID string
	// BestEffort has every grant count, whoever gives it; see besteffort.go.
	BestEffort bool
	Roster     Roster

	// These are called on the lanes' goroutines, and must not block.
	OnIdentity  func()          // a server's identity was read or forgotten
	OnNewServer func(shard int) // a look-up has found another server for it
	OnStep      func(master int, step clock.Step, small bool)
	OnWake      func(Wake)
	OnAnnounce  func(key string) // with "" if any may have been missed
}

// Roster knows the client's list of masters. It is called on the lanes' goroutines, and must not block.
type Roster interface {
	// NoteFor returns the note of that list, to go with a script.
	NoteFor(master int) *string
	// RuledOutBy returns the size of a noted list that the client cannot work beside, or 0.
	RuledOutBy(master int, notes ledger.Notes) int
}

// DialTimeout returns how long a dial may take.
func (cfg *Config) DialTimeout() time.Duration { return max(cfg.Timeout, time.Second) }

// Op is a request on its way to the masters. It is not changed once submitted.
type Op struct {
	ledger.Request
	Sink    Sink
	Expires time.Time // not sent after this; a release is repeated until then
	Idle    bool      // part of the heartbeat, and so no reason for a look-up
	// Followed says that another request on its names is about to come, and should share its batch.
	Followed bool
	Reread   bool // the server's Identity is read anew first
}

func (op *Op) question() safety.Question { return safety.Question{Verb: op.Verb, Idle: op.Idle} }

func (op *Op) needsLookUp() bool { return op.question().NeedsLookUp() }

// Sink receives an operation's reply from each master. It is called on a lane's
// goroutine, and must not block.
type Sink interface {
	Deliver(master int, reply Reply)
}

// Reply is one master's answer to one operation.
type Reply struct {
	ledger.Result
	Err  error // if set, the reply is no vote, whatever its Status
	View *View // nil if no server answered
}

// View is all that decides whether a script's replies count. It is never changed.
type View struct {
	safety.View
	// Predecessor is set if it is time to ask it for a proof that ends the quarantine.
	Predecessor *Predecessor
}

// Topology says which server stands for a master. Package master implements it.
type Topology interface {
	// LookUp finds out whether a lane's server still stands for the master.
	LookUp(*Lane, *safety.Identity, Need) (safety.LookUp, error)
	// CallsRoll reports whether that goes by the server's replicas.
	CallsRoll() bool
	// Reach returns a client that may still lead to the server that a look-up has named, or nil.
	Reach(*safety.LookUp) *redis.Client
	// Failed is told when a server, or one of its scripts, has failed.
	Failed()
	// Moved is told when a Cluster's shard is on another server.
	Moved(shard int)
}

// Shared is what the lanes of one master have in common.
type Shared struct {
	*Config
	Index    int // of the master
	Topology Topology
	Resubmit func(*Op) // to whichever lane serves its shard now
	// InGroup says that the master is a Sentinel group or a Cluster, which can replace its server at any time.
	// It is not set for a plain address, even if that has replicas.
	InGroup bool
	// Movable says that the master is whichever server a new connection reaches, as it is outside a Cluster.
	Movable bool
	// HostName says that the master's address is a host name, and not an IP address.
	HostName bool
	// LoginAdvice is added to the refusal of a password. A borrowed client has none.
	LoginAdvice string

	Ctx     context.Context // ends every goroutine in Running
	Running sync.WaitGroup

	// Displacing is the last server to take the address of one that ran on; see safety.Arrival.
	Displacing   atomic.Pointer[safety.Identity]
	group        groupMemory
	lastAdmitted atomic.Pointer[View] // of the last reply from an admitted ledger
	sightings    sightings
}

// Deliver answers an operation in the master's name.
func (s *Shared) Deliver(op *Op, reply Reply) { op.Sink.Deliver(s.Index, reply) }

// Limits returns the limits of the last admitted ledger that answered, or the zero value.
func (s *Shared) Limits() ledger.Limits {
	if view := s.lastAdmitted.Load(); view != nil {
		return view.Limits
	}
	return ledger.Limits{}
}

// longestLease returns the longest validity that the master gives this client.
func (s *Shared) longestLease() time.Duration {
	return min(s.MaxTTL, cmp.Or(s.Limits().TTLCap, Forever))
}

// OtherList returns an error if the master serves clients that list other masters.
func (s *Shared) OtherList() error {
	if view := s.lastAdmitted.Load(); view != nil && view.OtherList > 0 {
		return safety.OtherList(s.Masters, view.OtherList)
	}
	return nil
}

// LastNotes returns the notes that the last admitted ledger reported. If they ruled the client out it returns
// none, as the operator may have started over since.
func (s *Shared) LastNotes() ledger.Notes {
	if view := s.lastAdmitted.Load(); view != nil && view.OtherList == 0 {
		return view.Notes
	}
	return ""
}

// Forever is a wait without limit.
const Forever = time.Duration(math.MaxInt64)

var origin = time.Now()

// Monotonic returns t on the monotonic clock that all offsets refer to.
func Monotonic(t time.Time) time.Duration { return t.Sub(origin) }

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// Signal leaves a signal in a channel, and reports whether there was room for it.
func Signal(c chan<- struct{}) bool {
	select {
	case c <- struct{}{}:
		return true
	default:
		return false
	}
}
