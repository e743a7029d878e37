package redlock_test

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// admittedGroup starts a Sentinel group whose master has a password, and can vote at once.
func admittedGroup(t *testing.T) *testbed.SentinelGroup {
	t.Helper()
	group := bedtest.SentinelGroup(t, 0, testbed.WithPassword(groupPassword))
	rig.Admit(t, "", longTTL, group.Servers[0])
	return group
}

const groupQuery = "?master_name=" + testbed.SentinelMasterName + "&password=" + groupPassword

func TestSentinelGroupIsAMasterLikeAnyOther(t *testing.T) {
	t.Parallel()
	group := admittedGroup(t)
	addrs, server := testbed.FrontAddrs(group.Sentinels), group.Servers[0].Addr()
	for _, sentinel := range group.Sentinels { // the ACL of docs/guides/deploying.md
		require.NoError(t, sentinel.Admin().ACLSetUser(t.Context(), "asker", "on", ">s-"+groupPassword, "-@all",
			"+sentinel|myid", "+sentinel|master", "+sentinel|sentinels", "+sentinel|get-master-addr-by-name").Err())
	}
	base := "redis+sentinel://asker:s-" + groupPassword + "@"
	url := base + strings.Join(addrs, ",") + groupQuery
	options := &redis.FailoverOptions{MasterName: testbed.SentinelMasterName, SentinelAddrs: addrs, Password: groupPassword}
	borrowed := redis.NewFailoverClient(options)
	t.Cleanup(func() { _ = borrowed.Close() })

	t.Run("every kind", func(t *testing.T) {
		c := newOn(t, borrowed, redlock.WithSentinels(borrowed, options))
		testEveryKind(t, rig.Dial(t, []string{url}, longTTL, patient), c)
		require.NoError(t, c.Close())
		require.NoError(t, borrowed.Ping(t.Context()).Err(), "the borrowed client stays open")
	})
	t.Run("beside plain masters", func(t *testing.T) {
		plain := rig.New(t, 2, longTTL)
		killMasters(t, plain.Masters[0])
		rig.Admit(t, "three:", longTTL, plain.Masters[1], group.Servers[0].Process) // a deployment of its own
		urls := append(plain.Addrs(), base+addrs[0]+groupQuery+"&addr="+addrs[1])
		nextToken(t, rig.Dial(t, urls, longTTL, patient, redlock.WithPrefix("three:")))
	})
	t.Run("users with no password", func(t *testing.T) {
		require.NoError(t, group.Servers[0].Admin().ACLSetUser(t.Context(), "open", "on", "nopass", "~*", "&*", "+@all").Err())
		for _, sentinel := range group.Sentinels {
			require.NoError(t, sentinel.Admin().ACLSetUser(t.Context(), "open", "on", "nopass", "+@all").Err())
			require.NoError(t, sentinel.Admin().ACLSetUser(t.Context(), "default", "-sentinel|myid").Err())
		}
		url := "redis+sentinel://open@" + addrs[0] + "?master_name=" + testbed.SentinelMasterName +
			"&username=open&auth_empty_password=true&sentinel_auth_empty_password=true"
		mustLock(t, rig.Dial(t, []string{url}, longTTL, patient), "open")
	})
	t.Run("a failover client without WithSentinels", func(t *testing.T) {
		_, err := redlock.New([]redis.UniversalClient{borrowed})
		requireVerdict(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, "WithSentinels")
	})
	t.Run("mistakes", func(t *testing.T) {
		requireMisconfigured(t, `no master named "other"`, base+addrs[0]+"?master_name=other")
		requireMisconfigured(t, "master's name", base+addrs[0])
		requireMisconfigured(t, "WRONGPASS", url+"-not")
		requireMisconfigured(t, "WRONGPASS", "redis+sentinel://asker:"+groupPassword+"@"+addrs[0]+groupQuery)
		requireMisconfigured(t, "use a redis+sentinel:// URL", addrs[0])
		requireMisconfigured(t, "no Sentinel", "redis+sentinel://:"+groupPassword+"@"+server+groupQuery)
		requireMisconfigured(t, "same server", url, "redis://:"+groupPassword+"@"+server)
	})
}

// It counts the goroutines of the whole process, so it does not run in parallel.
func TestCloseLeavesNoGoroutineOfASentinelGroup(t *testing.T) {
	group := admittedGroup(t)
	url := "redis+sentinel://" + strings.Join(testbed.FrontAddrs(group.Sentinels), ",") + groupQuery
	require.NoError(t, group.Sentinels[0].Pause())
	requireCleanClose(t, url, func() error { return nil })
	requireCleanClose(t, url, group.Servers[0].Pause)
}
