package elect_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/elect"
)

// account is an ACL user on a lone master, whose rights a test changes.
type account struct {
	*rig.Rig
	t *testing.T
}

func newAccount(t *testing.T) (account, context.Context) {
	t.Parallel()
	user := testbed.WithUser("candidate", "secret", "~*", "&*", "+@all")
	return account{rig.New(t, 1, redlock.DefaultMaxTTL, user), t}, rig.Context(t)
}

func (a account) dial(opts ...redlock.Option) *redlock.Client {
	return rig.Dial(a.t, []string{"redis://candidate:secret@" + a.Masters[0].Addr()}, a.MaxTTL, opts...)
}

// set changes the user's rules, and has its clients log in again.
func (a account) set(rules ...any) {
	ctx, admin := a.t.Context(), a.Masters[0].Admin()
	require.NoError(a.t, admin.Do(ctx, append([]any{"acl", "setuser", "candidate"}, rules...)...).Err())
	require.NoError(a.t, admin.ClientKillByFilter(ctx, "user", "candidate").Err())
}

// awaitDenials waits until the master has refused n more logins or commands, and
// fails if Run returns meanwhile.
func (a account) awaitDenials(c *candidate, n int64) {
	ctx, admin := rig.Context(a.t), a.Masters[0].Admin()
	require.NoError(a.t, admin.ACLLogReset(ctx).Err())
	require.NoError(a.t, testbed.Await(ctx, func() error {
		var count int64
		for _, entry := range admin.ACLLog(ctx, 100).Val() {
			count += entry.Count
		}
		if count < n && len(c.ended) == 0 {
			return fmt.Errorf("only %d denials", count)
		}
		return nil
	}))
	if len(c.ended) > 0 {
		a.t.Fatalf("Run returned: %v", <-c.ended)
	}
}

var refusals = map[string]struct{ begin, end []any }{
	"stale password": {[]any{"resetpass", ">other"}, []any{">secret"}},
	"no scripts":     {[]any{"-@scripting"}, []any{"+@all"}},
}

func TestAStandbyOutwaitsARefusal(t *testing.T) {
	t.Parallel()
	for kind, refusal := range refusals {
		t.Run(kind, func(t *testing.T) {
			a, ctx := newAccount(t)
			rival := a.Client()
			lease, err := rival.Lock(ctx, name)
			require.NoError(t, err)
			standby := stand(ctx, a.dial())
			require.Eventually(t, func() bool {
				info, err := rival.Inspect(ctx, name)
				return err == nil && info.Waiters == 1
			}, rig.Patience, time.Millisecond)

			a.set(refusal.begin...)
			a.awaitDenials(standby, 8)
			a.set(refusal.end...)
			require.NoError(t, lease.Unlock(ctx))
			standby.nextTerm(t)
		})
	}
}

func TestALeaderThatIsRefusedStepsDownAndLeadsAgain(t *testing.T) {
	a, ctx := newAccount(t)
	leader, refusal := stand(ctx, a.dial(), elect.WithTTL(time.Second)), refusals["stale password"]
	first := leader.nextTerm(t)
	a.set(refusal.begin...)
	<-first.Done()
	require.ErrorIs(t, context.Cause(first), redlock.ErrLost)
	a.awaitDenials(leader, 8)
	a.set(refusal.end...)
	require.Greater(t, token(leader.nextTerm(t)), token(first))
}

func TestALeaderKeepsItsTermThroughABriefRefusal(t *testing.T) {
	a, ctx := newAccount(t)
	leader, refusal := stand(ctx, a.dial()), refusals["stale password"]
	lease, _ := redlock.FromContext(leader.nextTerm(t))
	a.set(refusal.begin...)
	require.Error(t, lease.Extend(ctx))
	a.set(refusal.end...)
	require.NoError(t, testbed.Await(ctx, func() error { return lease.Extend(ctx) }))
	require.NoError(t, leader.IsLeader(ctx))
}

func TestAFollowerOutwaitsARefusal(t *testing.T) {
	t.Parallel()
	for kind, refusal := range refusals {
		t.Run(kind, func(t *testing.T) {
			a, ctx := newAccount(t)
			first := stand(ctx, a.Client(), elect.WithID("first"), elect.WithTTL(time.Second))
			first.nextTerm(t)
			second := stand(ctx, a.Client(), elect.WithID("second"))
			follower := a.dial()
			next, stop := iter.Pull2(elect.New(follower, name).Watch(ctx))
			defer stop()
			leader, err, _ := next()
			require.NoError(t, err)
			require.Equal(t, "first", leader.Label)

			a.set(refusal.begin...)
			for !errors.Is(err, redlock.ErrConfig) { // the connections that were ended may show first
				_, err, _ = next()
				require.NotEmpty(t, redlock.CauseOf(err), "%v", err)
			}
			a.set(refusal.end...)
			for leader.Label != "second" {
				first.Resign()
				var more bool
				leader, _, more = next()
				require.True(t, more, "the loop has ended")
			}
			second.nextTerm(t)
		})
	}
}

func TestWatchEndsAtABadName(t *testing.T) {
	r, ctx := newRig(t, 1)
	var yielded []error
	for _, err := range elect.New(r.Client(), "").Watch(ctx) {
		yielded = append(yielded, err)
	}
	require.NoError(t, ctx.Err())
	require.Len(t, yielded, 1)
	require.ErrorIs(t, yielded[0], redlock.ErrConfig)
}

// campaigns counts the campaigns that have ended.
type campaigns struct{ atomic.Int64 }

func (c *campaigns) Waited(context.Context, redlock.WaitEvent) { c.Add(1) }
func (*campaigns) Held(context.Context, redlock.HoldEvent)     {}
func (*campaigns) MasterChanged(redlock.MasterEvent)           {}

func (c *campaigns) await(t *testing.T, of *candidate, n int64) {
	require.Eventually(t, func() bool { return c.Load() >= n || len(of.ended) > 0 }, rig.Patience, time.Millisecond)
	require.Empty(t, of.ended, "Run returned")
}

func TestACandidateThatStartsRefusedPausesBetweenCampaigns(t *testing.T) {
	a, ctx := newAccount(t)
	made, refusal := &campaigns{}, refusals["stale password"]
	client := a.dial(redlock.WithObserver(made))
	a.set(refusal.begin...)
	began := time.Now()
	c := stand(ctx, client)
	made.await(t, c, 3)
	require.GreaterOrEqual(t, time.Since(began), 200*time.Millisecond, "two pauses")
	a.set(refusal.end...)
	c.nextTerm(t)
}

// lines receives a log, and has room for all that a test causes.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// The master can vote on other names, so the client has nothing to say of it.
func TestALastingRefusalIsLoggedAndCanBeEnded(t *testing.T) {
	a, ctx := newAccount(t)
	a.set("resetkeys", "~*quorate*")
	for _, closing := range []bool{false, true} {
		made, log := &campaigns{}, make(lines, 100)
		client := a.dial(redlock.WithObserver(made))
		running, stop := context.WithCancel(ctx)
		defer stop()
		c := stand(running, client, elect.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
		made.await(t, c, 3)
		require.Len(t, log, 1)
		line := <-log
		require.Contains(t, line, "NOPERM")
		require.NotContains(t, line, "secret")

		if closing {
			require.NoError(t, client.Close())
			require.ErrorIs(t, <-c.ended, redlock.ErrClosed)
		} else {
			stop()
			require.ErrorIs(t, <-c.ended, context.Canceled)
		}
	}
}

func TestARefusalThatLeadReturnsEndsRun(t *testing.T) {
	a, ctx := newAccount(t)
	refused := a.dial()
	a.set("-@scripting")
	terms := 0
	err := elect.New(a.Client(), name).Run(ctx, func(ctx context.Context) error {
		terms++
		if terms > 1 {
			return nil
		}
		_, err := refused.TryLock(ctx, "another")
		return err
	})
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.ErrorAs(t, err, new(*redlock.MasterError))
	require.Equal(t, 1, terms)
}
