package redlock_test

import (
	"crypto/tls"
	"regexp"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// securedMaster starts one that wants a client certificate, and returns a configuration that has one.
func securedMaster(t *testing.T, opts ...testbed.Option) (*testbed.Process, *testbed.CA, *tls.Config) {
	t.Helper()
	ca := bedtest.CA(t)
	config, err := ca.ClientConfig()
	require.NoError(t, err)
	return rig.New(t, 1, longTTL, append(opts, testbed.WithMutualTLS(ca, "127.0.0.1"))...).Masters[0], ca, config
}

func TestDialWithCertificatesAndAPassword(t *testing.T) {
	t.Parallel()
	m, _, config := securedMaster(t, testbed.WithPassword("p@ss+word"))
	urls, password := []string{"valkeys://" + m.TLSAddr()}, redlock.WithPassword("p@ss+word")
	mustLock(t, rig.Dial(t, urls, longTTL, patient, redlock.WithTLS(config), password), job)
	require.Empty(t, config.ServerName, "the caller's configuration was changed")

	config.ServerName = "localhost"
	err := tryErr(t, rig.Dial(t, urls, longTTL, patient, redlock.WithTLS(config), password), job)
	requireVerdict(t, err, redlock.ErrConfig)
	require.Equal(t, redlock.CauseTLS, redlock.CauseOf(err))

	_, err = redlock.Dial(t.Context(), []string{m.Addr()}, redlock.WithTLS(nil))
	requireVerdict(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "plain text")
	for _, option := range []redlock.Option{redlock.WithTLS(config), password, redlock.WithSentinelPassword("pw")} {
		_, err = redlock.New([]redis.UniversalClient{m.Admin()}, option)
		requireVerdict(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, "are for Dial")
	}
}

func TestABorrowedClientThatTrustsNoSuchCAEndsAWait(t *testing.T) {
	t.Parallel()
	m, _, config := securedMaster(t)
	config.RootCAs = nil
	borrowed := redis.NewClient(&redis.Options{Addr: m.TLSAddr(), TLSConfig: config, DialerRetries: 1, MaxRetries: -1})
	defer borrowed.Close()
	_, err := newOn(t, borrowed).Lock(rig.Context(t), job)
	requireVerdict(t, err, redlock.ErrConfig)
	require.Equal(t, redlock.CauseTLS, redlock.CauseOf(err))
}

func TestAWaiterOutwaitsACertificateThatIsBeingReplaced(t *testing.T) {
	t.Parallel()
	m, ca, config := securedMaster(t)
	holder := rig.Dial(t, []string{m.Addr()}, longTTL, patient)
	lease := mustLock(t, holder, job)
	var log logBook
	link := bedtest.Proxy(t, m.TLSAddr())
	waiter := rig.Dial(t, []string{"rediss://" + link.Addr()}, longTTL, patient, redlock.WithTLS(config), log.option())
	won := make(chan error, 1)
	go func() {
		_, err := waiter.Lock(rig.Context(t), job)
		won <- err
	}()
	// The ticket is there sooner than the refusal has come back. The subscription follows that.
	pollUntil(t, "it waits", func() bool { return len(m.Admin().PubSubChannels(t.Context(), "*").Val()) > 0 })

	require.NoError(t, m.Present(t.Context(), bedtest.Issue(t, ca, "localhost")))
	link.Cut()
	link.Heal()
	pollUntil(t, "the wait has met the certificate", func() bool {
		return len(won) > 0 || regexp.MustCompile("waiting.*another host").MatchString(log.String())
	})
	require.NoError(t, m.Present(t.Context(), bedtest.Issue(t, ca, "127.0.0.1")))
	require.NoError(t, lease.Unlock(t.Context()))
	require.NoError(t, <-won)
}
