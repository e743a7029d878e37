package redlock_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestDialTakesEveryFormOfAddress(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, testbed.WithTLS(), testbed.WithUnixSocket(), testbed.WithUser("ann", "p@ss/word", "~*", "+@all"))
	m := r.Masters[0]
	for form, urls := range map[string][]string{
		"host and port":     {m.Addr()},
		"redis":             {"redis://" + m.Addr()},
		"database":          {"redis://" + m.Addr() + "/0"},
		"user":              {"redis://ann:p%40ss%2Fword@" + m.Addr()},
		"rediss":            {"rediss://" + m.TLSAddr() + "?skip_verify=true"},
		"unix":              {"unix://" + m.SocketPath()},
		"unix with a user":  {"unix://ann:p%40ss%2Fword@" + m.SocketPath() + "?db=0"},
		"spaces":            {" \t" + m.Addr() + " \n"},
		"upper-case scheme": {" REDIS://" + m.Addr() + " "},
		"trailing comma":    strings.Split(m.Addr()+", ", ","),
	} {
		t.Run(form, func(t *testing.T) {
			lease := mustLock(t, rig.Dial(t, urls, longTTL), form)
			require.True(t, hasKey(t, m, form))
			require.NoError(t, lease.Unlock(t.Context()))
			require.False(t, hasKey(t, m, form))
		})
	}

	err := tryErr(t, rig.Dial(t, []string{"rediss://" + m.TLSAddr()}, longTTL, patient), job)
	require.ErrorContains(t, err, "certificate", "an unknown certificate is not trusted")
}

func TestBadSettingsAreRefusedBeforeAnyIO(t *testing.T) {
	t.Parallel()
	m := bedtest.Master(t, recording)
	one := []string{m.Addr()}
	for cause, urls := range map[string][]string{
		"0 masters":   nil,
		"16 masters":  slices.Repeat(one, 16),
		"given twice": {m.Addr(), "redis://" + m.Addr() + "/1"},
		"scheme":      {"http://" + m.Addr()},
		"host:port":   {"127.0.0.1"},
	} {
		_, err := redlock.Dial(t.Context(), urls)
		requireVerdict(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, cause)
	}

	c := rig.Dial(t, one, redlock.DefaultMaxTTL)
	for _, ttl := range []time.Duration{0, -1, 500 * time.Microsecond, redlock.DefaultMaxTTL + time.Millisecond} {
		_, dialErr := redlock.Dial(t.Context(), one, redlock.WithTTL(ttl))
		for _, err := range []error{dialErr, tryErr(t, c, job, redlock.TTL(ttl))} {
			requireVerdict(t, err, redlock.ErrConfig)
			require.ErrorContains(t, err, ttl.String())
		}
	}
	for cause, name := range map[string]string{"empty": "", "1025 bytes": strings.Repeat("n", 1025), "reserved": ledgerKey} {
		err := tryErr(t, c, name)
		requireVerdict(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, cause)
	}
	require.Zero(t, timesRun(t, m, "eval"))
}

func TestTTLOfFiveMinutesIsExplained(t *testing.T) {
	t.Parallel()
	_, err := redlock.Dial(t.Context(), []string{bedtest.Master(t).Addr()}, redlock.WithTTL(5*time.Minute))
	requireVerdict(t, err, redlock.ErrConfig)
	for _, advice := range []string{"renewal", "HoldAtMost", "BestEffort", "WithMaxTTL"} {
		require.ErrorContains(t, err, advice)
	}
}

func TestPasswordIsNeverShown(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	up, down := bedtest.Master(t, testbed.WithPassword("another")), bedtest.Master(t)
	killMasters(t, down)
	for _, form := range []string{
		"redis://ann:%s@%s:x", "redis://ann:%s%%zz@%s", "redis://ann:%s/x@%s", "redis://ann:12/%s@%s", "redis://ann:12#%s@%s",
		"redis://ann:12?%s@%s", "ann:%s@%s", "redis:/ann:%s@%s", "reddis://:%s@%s", "redis://:%s@%s/db", "redis://:%s@%s?nope=1",
	} {
		_, err := redlock.Dial(t.Context(), []string{fmt.Sprintf(form, secret, down.Addr())})
		requireVerdict(t, err, redlock.ErrConfig)
		require.NotContains(t, fmt.Sprintf("%+v", err), secret)
	}

	for m, verdict := range map[*testbed.Process]error{down: redlock.ErrNoQuorum, up: redlock.ErrConfig} {
		var log logBook
		c := rig.Dial(t, []string{"redis://:" + secret + "@" + m.Addr()}, longTTL, log.option())
		err := tryErr(t, c, job)
		requireVerdict(t, err, verdict)
		require.ErrorContains(t, err, m.Addr())
		status, statusErr := c.Status(t.Context())
		require.NoError(t, statusErr)
		pollUntil(t, "the fault is logged", func() bool { return strings.Contains(log.String(), m.Addr()) })
		require.NotContains(t, fmt.Sprintf("%+v %+v %s", err, status, &log), secret)
	}
}

func TestNewBorrowsDefaultClientsAndLeavesThemOpen(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c, borrowed := borrowing(t, r)
	require.NoError(t, mustLock(t, c, job).Extend(t.Context()))
	requireVerdict(t, tryErr(t, r.Client(), job), redlock.ErrHeld)
	require.NoError(t, c.Close())
	for _, client := range borrowed {
		require.NoError(t, client.Ping(t.Context()).Err())
	}
	mustLock(t, r.Client(), job)
}

func TestNewRefusesWhatIsNotOneServerEach(t *testing.T) {
	t.Parallel()
	m := bedtest.Master(t)
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"only": m.Addr()}})
	defer ring.Close()
	for cause, clients := range map[string][]redis.UniversalClient{
		"Ring": {ring}, "nil": {nil}, "0 masters": nil, "given twice": {m.Admin(), m.Admin()},
	} {
		_, err := redlock.New(clients)
		requireVerdict(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, cause)
	}
}

func TestOneServerUnderTwoAddressesIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	alias := bedtest.Proxy(t, r.Masters[0].Addr())
	// The other servers would make a majority even without the second address.
	c := rig.Dial(t, append(r.Addrs(), alias.Addr()), longTTL)
	_, err := c.Status(t.Context())
	require.NoError(t, err)
	pollUntil(t, "both addresses have answered", func() bool { return c.Ready(t.Context()) != nil })
	err = tryErr(t, c, job)
	requireVerdict(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "same server")

	killMasters(t, r.Masters[1])
	first := rig.Dial(t, []string{r.Masters[0].Addr(), alias.Addr(), r.Masters[1].Addr()}, longTTL)
	requireVerdict(t, tryErr(t, first, job), redlock.ErrConfig)
}

// shardingProxy poses as one server. It sends scripts to the first shard, and lets
// info answer INFO; without info it knows no such command.
func shardingProxy(t *testing.T, shard *testbed.Process, info func(section string) string) string {
	proxy, err := server.NewServer("127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	forward := func(peer *server.Peer, command string, args []string) {
		call := []any{command}
		for _, arg := range args {
			call = append(call, arg)
		}
		reply := redis.NewStringSliceCmd(t.Context(), call...)
		if err := shard.Admin().Process(t.Context(), reply); err != nil {
			peer.WriteError(err.Error())
		} else {
			peer.WriteStrings(reply.Val())
		}
	}
	require.NoError(t, errors.Join(proxy.Register("EVAL", forward), proxy.Register("EVALSHA", forward)))
	if info != nil {
		require.NoError(t, proxy.Register("INFO", func(peer *server.Peer, _ string, args []string) { peer.WriteBulk(info(args[0])) }))
	}
	return proxy.Addr().String()
}

func TestShardingProxyIsRefused(t *testing.T) {
	t.Parallel()
	shards := rig.New(t, 3, longTTL).Masters
	var turn atomic.Int64
	for behaviour, info := range map[string]func(string) string{
		"knows no INFO":       nil,
		"has INFO of its own": func(string) string { return "# Server\r\nproxy_version:1\r\nrole:master\r\n" },
		"asks shards in turn": func(section string) string {
			return shards[turn.Add(1)%3].Admin().Info(t.Context(), section).Val()
		},
	} {
		t.Run(behaviour, func(t *testing.T) {
			c := rig.Dial(t, []string{shardingProxy(t, shards[0], info)}, longTTL)
			_, err := c.Lock(rig.Context(t), job)
			requireVerdict(t, err, redlock.ErrConfig)
			require.ErrorContains(t, err, "proxy")
			requireBestEffortAdvice(t, err)
		})
	}
}

func TestServerWhoseIdentityIsAConstantIsRefused(t *testing.T) {
	t.Parallel()
	zeros, some := strings.Repeat("0", 40), strings.Repeat("a", 40)
	for says, fields := range map[string]string{
		"master_replid": "run_id:" + some + "\r\nmaster_replid:" + zeros,
		"run_id":        "run_id:0\r\nmaster_replid:" + some,
		"Garnet":        "garnet_version:1.0\r\nrun_id:" + some + "\r\nmaster_replid:" + some,
	} {
		t.Run(says, func(t *testing.T) {
			info := func(string) string { return "# Server\r\nrole:master\r\n" + fields + "\r\n" }
			err := tryErr(t, rig.Dial(t, []string{shardingProxy(t, bedtest.Master(t), info)}, longTTL), job)
			requireVerdict(t, err, redlock.ErrConfig)
			require.ErrorContains(t, err, says)
		})
	}
}
