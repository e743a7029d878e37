package redlock_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// leastCommands are the commands of the smallest ACL.
var leastCommands = strings.Fields("eval evalsha info time get mget set del pexpire pttl hget hmget hset hdel hscan")

func limitedUser() testbed.Option {
	rules := []string{"~app:*", "resetchannels", "-@all"}
	for _, command := range leastCommands {
		rules = append(rules, "+"+command)
	}
	return testbed.WithUser("locker", "secret", rules...)
}

func TestSmallestACLWorksAndHasNothingToSpare(t *testing.T) {
	t.Parallel()
	m := bedtest.Master(t, limitedUser())
	onMasters(t, []*testbed.Process{m}, "config", "resetstat")
	dial := func() *redlock.Client {
		return rig.Dial(t, []string{"redis://locker:secret@" + m.Addr()}, shortTTL, redlock.WithPrefix("app:"))
	}
	holder, rival := dial(), dial()

	lease := mustLock(t, holder, job)
	require.NoError(t, lease.Extend(t.Context()))
	requireVerdict(t, tryErr(t, rival, job), redlock.ErrHeld)
	next := inBackground(func() error {
		return rival.Do(rig.Context(t), job, func(context.Context) error { return nil })
	})
	untilRenewed(t, lease)
	require.NoError(t, lease.Unlock(t.Context()))
	require.NoError(t, receiveFrom(t, next), "the waiter needs no channel")

	require.NoError(t, m.Admin().Set(t.Context(), "app:other", "another library's", longTTL).Err())
	requireVerdict(t, tryErr(t, rival, "other"), redlock.ErrHeld)

	denials, err := m.Admin().ACLLog(t.Context(), 100).Result()
	require.NoError(t, err)
	for _, denial := range denials {
		require.Contains(t, []string{"publish", "subscribe", "pubsub|numsub"}, strings.ToLower(denial.Object))
	}
	for _, command := range leastCommands {
		calls, err := testbed.Info(t.Context(), m, "commandstats", "cmdstat_"+command)
		require.NoError(t, err)
		require.NotEmpty(t, calls, "%s was not needed", command)
	}
}

func TestKeyOutsideTheACLIsAConfigError(t *testing.T) {
	t.Parallel()
	m := bedtest.Master(t, limitedUser())
	err := tryErr(t, rig.Dial(t, []string{"redis://locker:secret@" + m.Addr()}, longTTL), job)
	requireVerdict(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "NOPERM")
}

func TestMisconfiguredMinorityOnlyGivesNoVote(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	onMasters(t, r.Masters[:1], "acl", "setuser", "default", "-info")
	nextToken(t, r.Client())

	onMasters(t, r.Masters[1:2], "acl", "setuser", "default", "-info")
	_, err := r.Client().Lock(rig.Context(t), job)
	requireVerdict(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "INFO")
}
