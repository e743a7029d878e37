package cache

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/quorate/quorate/redlock"
)

// Option configures a Cache.
type Option func(*settings)

type settings struct {
	ttl, notFoundTTL    time.Duration
	jitter              float64
	timeout, quorumWait time.Duration
	loadWithoutQuorum   bool
	strictLock          bool
	logger              *slog.Logger
}

// WithNotFoundTTL sets how long [ErrNotFound] is remembered. The default is 5 s, or
// the cache's TTL if that is shorter.
func WithNotFoundTTL(d time.Duration) Option { return func(s *settings) { s.notFoundTTL = d } }

// WithJitter shortens each TTL by a random share of up to this much, from 0 to 0.9,
// so that keys loaded together do not expire together. The default is 0.1.
func WithJitter(share float64) Option { return func(s *settings) { s.jitter = share } }

// WithTimeout bounds a miss: the wait for another process's load, and the load
// itself. Keep it above the lock's TTL, which is the client's and 10 s at most, to
// outlast a loader that dies. The default is 30 s.
func WithTimeout(d time.Duration) Option { return func(s *settings) { s.timeout = d } }

// WithQuorumWait sets how long a miss waits for a majority of the masters before it
// fails with [redlock.ErrNoQuorum]. The default is 2 s.
func WithQuorumWait(d time.Duration) Option { return func(s *settings) { s.quorumWait = d } }

// LoadWithoutQuorum has a miss load without the lock where it would have failed with
// [redlock.ErrNoQuorum]. The source then sees up to one load per process and key.
// A stale value is still never stored.
func LoadWithoutQuorum() Option { return func(s *settings) { s.loadWithoutQuorum = true } }

// StrictLock takes the load lock as a strict one, for a source that must not see a second
// loader after a master restarts or fails over. A miss is then [redlock.ErrNoQuorum] while
// the masters are full or in quarantine. Values are as fresh without it.
func StrictLock() Option { return func(s *settings) { s.strictLock = true } }

// WithLogger sets where the cache reports a write that Redis refused. The default is
// slog.Default.
func WithLogger(logger *slog.Logger) Option { return func(s *settings) { s.logger = logger } }

func newSettings(ttl time.Duration, opts []Option) (settings, error) {
	s := settings{
		ttl: ttl, notFoundTTL: min(ttl, 5*time.Second), jitter: 0.1,
		timeout: 30 * time.Second, quorumWait: 2 * time.Second, logger: slog.Default(),
	}
	for _, opt := range opts {
		if opt == nil {
			return s, configError("an option is nil")
		}
		opt(&s)
	}
	for _, d := range []struct {
		name  string
		value time.Duration
	}{{"the TTL", s.ttl}, {"WithNotFoundTTL", s.notFoundTTL}, {"WithTimeout", s.timeout}, {"WithQuorumWait", s.quorumWait}} {
		if d.value < time.Millisecond {
			return s, configError("%s is %v, and must be at least 1ms", d.name, d.value)
		}
	}
	if inRange := s.jitter >= 0 && s.jitter <= 0.9; !inRange {
		return s, configError("WithJitter(%v) must be from 0 to 0.9", s.jitter)
	}
	if s.logger == nil {
		return s, configError("the logger is nil")
	}
	return s, nil
}

// lifetime returns the jittered TTL of an entry, in milliseconds.
func (s *settings) lifetime(e entry) int64 {
	ttl := s.ttl.Milliseconds()
	if e == notFound {
		ttl = s.notFoundTTL.Milliseconds()
	}
	return ttl - int64(float64(ttl)*s.jitter*rand.Float64())
}

func configError(format string, args ...any) error {
	return fmt.Errorf("cache: %w: %s", redlock.ErrConfig, fmt.Sprintf(format, args...))
}
