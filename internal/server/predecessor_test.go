package server

import (
	"context"
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

func oldPrimary() *safety.Identity {
	return &safety.Identity{RunID: "old", History: "first"}
}

func newPrimary() *safety.Identity {
	return &safety.Identity{RunID: "heir", History: "second", Former: "first", FormerEnd: "100", Promoted: true}
}

var tenSeconds = ledger.Limits{MaxTTL: 10 * time.Second, TTLCap: 10 * time.Second}

// quarantinedView is trusted, by a final look-up that began then.
func quarantinedView(id *safety.Identity, lookedUp time.Time) *View {
	v := &View{View: safety.View{Server: id, LookUp: &safety.LookUp{Since: lookedUp, Final: true, Server: id, Servers: 2}}}
	v.Standing, v.Limits, v.Basis = ledger.Quarantined, tenSeconds, ledger.Set
	return v
}

func TestWhenAnHeirHasAPredecessor(t *testing.T) {
	t.Parallel()
	now := time.Now()
	find := func(change func(old, heir *View)) (*witness, *Predecessor) {
		old, heir := quarantinedView(oldPrimary(), now.Add(time.Millisecond-safety.SoonAfterLookUp(clock.DefaultDrift))), quarantinedView(newPrimary(), now)
		old.Standing = ledger.Admitted
		change(old, heir)
		w := &witness{shared: &Shared{Config: &Config{Settings: safety.Settings{Drift: clock.DefaultDrift}}}}
		w.shared.sightings.note(old, clock.Tracker{})
		return w, w.predecessorOf(*heir, now)
	}
	for name, change := range map[string]func(old, heir *View){
		"the look-up named another": func(old, _ *View) { old.Server = newPrimary() },
		"it served another list":    func(old, _ *View) { old.OtherList = 3 },
		"the heir is not trusted":   func(_, heir *View) { heir.Distrust = faults.Faultf(faults.CauseClockStep, "it stepped") },
		"the look-up is not final":  func(_, heir *View) { heir.LookUp.Final = false },
		"a window lies between":     func(old, _ *View) { old.LookUp.Since = old.LookUp.Since.Add(-time.Millisecond) },
	} {
		_, found := find(change)
		require.Nil(t, found, name)
	}

	w, found := find(func(_, _ *View) {})
	require.NotNil(t, found)
	next := newPrimary()
	next.Former = "unseen"
	require.Nil(t, w.predecessorOf(*quarantinedView(next, now), now), "it was promoted again")
}

// mockPredecessor answers a proof's pipelines in place of a server.
type mockPredecessor struct {
	Topology
	client *redis.Client

	runID, role, history, former, formerEnd string
	retirement                              string        // the script's result
	behind                                  time.Duration // the heir's clock
}

func follower() *mockPredecessor {
	return &mockPredecessor{runID: "old", role: "slave", history: "second", former: "first", formerEnd: "100"}
}

func runningOn() *mockPredecessor {
	return &mockPredecessor{runID: "old", role: "master", history: "first", retirement: "=retired 1 1 1 1 1 0 version set 0 - 0"}
}

func (m *mockPredecessor) Reach(*safety.LookUp) *redis.Client { return m.client }

func (m *mockPredecessor) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (m *mockPredecessor) DialHook(redis.DialHook) redis.DialHook {
	return func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }
}

func (m *mockPredecessor) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(_ context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			switch cmd := cmd.(type) {
			case infoCall:
				cmd.SetVal(fmt.Sprintf("#\nrun_id:%s\nrole:%s\nmaster_replid:%s\nmaster_replid2:%s\nsecond_repl_offset:%s\n",
					m.runID, m.role, m.history, m.former, m.formerEnd))
			case *redis.TimeCmd:
				cmd.SetVal(time.Now())
			case scriptCall:
				cmd.SetVal([]string{fmt.Sprint(time.Now().UnixMicro()), "", "0", m.retirement})
			}
		}
		return nil
	}
}

// predecessor returns the mock as a client has it that has just named the heir.
func (m *mockPredecessor) predecessor(t *testing.T) *Predecessor {
	m.client = redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	m.client.AddHook(m)
	t.Cleanup(func() { require.NoError(t, m.client.Close()) })
	now := time.Now()
	cfg := &Config{Settings: safety.Settings{Drift: clock.DefaultDrift}, Roster: loneRoster{}}
	shared := &Shared{Config: cfg, Topology: m, InGroup: true, Ctx: t.Context()}
	p := &Predecessor{shared: shared, heir: newPrimary(), heirNamed: now, asking: make(chan struct{}, 1)}
	p.named = quarantinedView(oldPrimary(), now).LookUp
	p.clock.Observe(sampleOf(time.Duration(now.UnixNano()), now, now), shared.Drift)
	p.heirClock.Observe(sampleOf(time.Duration(now.UnixNano())+m.behind, now, now), shared.Drift)
	return p
}

func TestWhatShowsThatAPredecessorFollows(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		for name, change := range map[string]func(*mockPredecessor){
			"another process":        func(m *mockPredecessor) { m.runID = "sibling" },
			"a master":               func(m *mockPredecessor) { m.role = "master" },
			"another's replica":      func(m *mockPredecessor) { m.history = "third" },
			"another former history": func(m *mockPredecessor) { m.former = "third" },
			"another offset":         func(m *mockPredecessor) { m.formerEnd = "101" },
			"a clock far behind":     func(m *mockPredecessor) { m.behind = mostAhead },
		} {
			m := follower()
			change(m)
			require.False(t, m.predecessor(t).Examine(t.Context()).Follows, name)
		}

		silent := follower()
		silent.formerEnd = ""
		p := silent.predecessor(t)
		p.heir.FormerEnd = ""
		require.Zero(t, p.Examine(t.Context()), "neither gives an offset")

		p = follower().predecessor(t)
		time.Sleep(time.Second)
		require.Equal(t, Evidence{Follows: true, Ahead: clock.DefaultDrift.Over(time.Second)}, p.Examine(t.Context()))
	})
}

func TestWhatShowsThatAPredecessorRunsOn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		require.Equal(t, Evidence{RunsOn: true}, runningOn().predecessor(t).Examine(t.Context()))

		demoted := runningOn()
		demoted.role = "slave"
		require.Zero(t, demoted.predecessor(t).Examine(t.Context()), "a replica")

		node := runningOn().predecessor(t)
		node.shared.Layout.Cluster = true
		require.Zero(t, node.Examine(t.Context()), "a Cluster's node")

		unvouched := runningOn().predecessor(t)
		unvouched.shared.InGroup = false
		require.Zero(t, unvouched.Examine(t.Context()), "at a plain address")
	})
}

func TestVotesAreReadOnlyFromTheRetiredPredecessor(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		retires := func(change func(*mockPredecessor)) bool {
			m := runningOn()
			change(m)
			_, _, done := m.predecessor(t).Retire(t.Context(), []ledger.Request{ledger.List(0, 0)})
			return done
		}
		require.True(t, retires(func(*mockPredecessor) {}))
		require.False(t, retires(func(m *mockPredecessor) { m.history = "third" }), "it has been demoted and promoted")
		require.False(t, retires(func(m *mockPredecessor) { m.retirement = "g" }), "it refuses")
	})
}
