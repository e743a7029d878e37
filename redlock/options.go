package redlock

import (
	"cmp"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/server"
)

// DefaultMaxTTL is the MaxTTL of a client made without [WithMaxTTL].
const DefaultMaxTTL = 10 * time.Second

// The limits. Anything past one is refused with [ErrConfig], before any I/O.
const (
	MaxMasters   = 15
	MaxNameBytes = 1024 // of a name, a label or a prefix
	MaxTogether  = 256
	MaxPermits   = 1024

	MaxHoldAtLeast = 366 * 24 * time.Hour // also for the record that [Lease.Finish] leaves
)

const (
	minTTL, longestMaxTTL = 10 * time.Millisecond, 24 * time.Hour
	minDrift, maxDrift    = 0.001, 0.25
)

var _ = [1]struct{}{}[MaxMasters-server.MaxMasters] // the two are equal

// Option configures a [Client].
type Option func(*settings)

type settings struct {
	ttl          *time.Duration // nil: MaxTTL
	maxTTL       time.Duration
	bestEffort   bool
	prefix       string
	drift        clock.Drift
	roundTimeout *time.Duration // nil: derived from MaxTTL
	addressLag   time.Duration  // 0: none is stated
	logger       *slog.Logger
	observer     Observer
	sentinels    map[*redis.Client]*redis.FailoverOptions
	access       master.Access
}

// WithTTL sets how long a lease lasts without a renewal, and so how long a lock stays taken after its
// holder dies. It does not limit a live holder; [HoldAtMost] does. The default is MaxTTL: the
// client's, or the one that the masters store if that is less.
//
// If a master's clock is set back, a dead holder's vote there lasts for its TTL and 1 s from when a
// client next looks at the name.
func WithTTL(d time.Duration) Option { return func(s *settings) { s.ttl = &d } }

// WithMaxTTL sets the longest TTL in the deployment, which is also about how long a master that may
// have lost its data gives no vote. The default is 10 s. It is also the default TTL, so raising it
// makes a dead holder block others for longer, unless [WithTTL] is given.
//
// Give the same value to all clients of the same masters and prefix. A client with less than the
// masters store keeps the leases that it holds, but gets [ErrConfig] for new ones. One with more
// works, but no grant is valid for longer than the stored value. So it renews more often, even under
// [ManualRenewal]. [Client.SetMaxTTL] changes the stored value.
func WithMaxTTL(d time.Duration) Option { return func(s *settings) { s.maxTTL = d } }

// WithPrefix puts prefix before every key and channel. Clients with different
// prefixes are separate deployments.
func WithPrefix(prefix string) Option { return func(s *settings) { s.prefix = prefix } }

// WithDriftFactor sets the largest share by which the clocks of a client and a
// master may run apart, from 0.001 to 0.25. The default is 0.01.
func WithDriftFactor(factor float64) Option {
	return func(s *settings) { s.drift = clock.Drift(factor) }
}

// WithRoundTimeout sets how long one round waits for a majority, and one call for
// its master. The default is a third of MaxTTL, between 250 ms and 1 s. A round for a
// new lock may take one round trip more, since it may have to wait for the call before it.
//
// Such a round also waits no longer than the lease's TTL. The round trips of connecting are not
// counted against a round, up to ten times its timeout.
func WithRoundTimeout(d time.Duration) Option { return func(s *settings) { s.roundTimeout = &d } }

// WithAddressLag promises that when a master's address moves to another server, as at a
// failover, the last client sees that no later than d after the first. Zero promises
// nothing, like leaving the option out. Any other value under 1 s counts as 1 s.
//
// Without it, a primary votes only while enough of its replicas answer, and so a primary with
// one replica stops while that is away. With it, the client goes by where the address leads, and
// every quarantine is d longer. If a route is ever staler than d, two clients may hold one lock.
// The masters store the largest lag that any client has stated; see [Client.SetServers].
// It means nothing under Sentinel, or in a Cluster of several shards.
func WithAddressLag(d time.Duration) Option { return func(s *settings) { s.addressLag = d } }

// WithLogger sets where the client reports lost leases, masters that stop or
// resume voting, and waits for a majority. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *settings) { s.logger = logger } }

// WithObserver has the client report to an [Observer], for metrics and traces.
func WithObserver(observer Observer) Option { return func(s *settings) { s.observer = observer } }

// WithSentinels gives [New] the options that one of its failover clients was made
// with. Quorate asks those Sentinels itself, and believes only a majority of them.
func WithSentinels(client *redis.Client, options *redis.FailoverOptions) Option {
	return func(s *settings) { s.sentinels[client] = options }
}

func newSettings(opts []Option) (*settings, error) {
	s := &settings{maxTTL: DefaultMaxTTL, drift: clock.DefaultDrift, sentinels: map[*redis.Client]*redis.FailoverOptions{}}
	for _, opt := range opts {
		if opt == nil {
			return nil, configError("an option is nil")
		}
		opt(s)
	}
	if err := checkMaxTTL(s.maxTTL); err != nil {
		return nil, err
	}
	s.maxTTL = s.maxTTL.Truncate(time.Millisecond)
	s.roundTimeout = cmp.Or(s.roundTimeout, new(min(max(s.maxTTL/3, 250*time.Millisecond), time.Second)))
	s.logger = cmp.Or(s.logger, slog.Default())
	switch {
	case !(s.drift >= minDrift && s.drift <= maxDrift):
		return nil, configError("the drift factor is %v, and must be from %v to %v", s.drift, minDrift, maxDrift)
	case *s.roundTimeout < time.Millisecond || *s.roundTimeout > longestMaxTTL:
		return nil, configError("the round timeout is %v, and must be from 1ms to %v", *s.roundTimeout, longestMaxTTL)
	case s.addressLag < 0 || s.addressLag > longestMaxTTL:
		return nil, configError("the address lag is %v, and must be from 0 to %v", s.addressLag, longestMaxTTL)
	case len(s.prefix) > MaxNameBytes:
		return nil, configError("the prefix has %d bytes, and may have %d", len(s.prefix), MaxNameBytes)
	case strings.Contains(s.prefix, ledger.Namespace):
		return nil, configError("the prefix contains %q, which is reserved", ledger.Namespace)
	}
	if err := s.checkTTL(*cmp.Or(s.ttl, &s.maxTTL), s.bestEffort); err != nil {
		return nil, err
	}
	if s.ttl != nil {
		s.ttl = new(s.ttl.Truncate(time.Millisecond))
	}
	return s, nil
}

// guessedMaxTTL is the MaxTTL that the client stores on masters that have none. While MaxTTL is being
// raised, some clients have the new value and some the old, but all keep their TTL. Storing the new
// value then would shut the old clients out, so this goes by the TTL.
func (s *settings) guessedMaxTTL() time.Duration {
	return max(*cmp.Or(s.ttl, &s.maxTTL), min(s.maxTTL, DefaultMaxTTL))
}

// statedLag returns the address lag, or 0 if none was given.
func (s *settings) statedLag() time.Duration {
	if s.addressLag == 0 {
		return 0
	}
	return max(s.addressLag, time.Second)
}

func checkMaxTTL(d time.Duration) *failure {
	if d < minTTL || d > longestMaxTTL {
		return configError("MaxTTL is %v, and must be from %v to %v", d, minTTL, longestMaxTTL)
	}
	return nil
}

func (s *settings) longestTTL(bestEffort bool) time.Duration {
	if bestEffort {
		return longestMaxTTL
	}
	return s.maxTTL
}

func (s *settings) checkTTL(ttl time.Duration, bestEffort bool) *failure {
	switch {
	case ttl < minTTL:
		return configError("the TTL is %v, and must be at least %v", ttl, minTTL)
	case ttl.Truncate(time.Millisecond) <= s.longestTTL(bestEffort):
		return nil
	case bestEffort:
		return configError("the TTL is %v, and must be at most %v", ttl, longestMaxTTL)
	}
	return configError("the TTL of %v is above MaxTTL (%v). A lease needs no long TTL, as renewal keeps it for as "+
		"long as the work takes; the TTL is only how long a dead holder blocks others. To bound a hold, use HoldAtMost, "+
		"and to keep the name taken, HoldAtLeast. If the TTL must be longer, either ask for BestEffort, at the price of two "+
		"holders after a restart or failover; or raise WithMaxTTL on all clients, and a restarted master then waits that long",
		ttl, s.maxTTL)
}
