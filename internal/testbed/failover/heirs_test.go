package failover

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const (
	// proofTTL is a MaxTTL whose quarantine outlasts every wait, so only a proof ends one.
	proofTTL = 2 * time.Minute
	// farStep of a clock ends every vote. An hour would also end the replication backlog.
	farStep = 10 * time.Minute
	// proofPace spares the CPU.
	proofPace = 50 * time.Millisecond

	loneLedger = "quorate:v1:{0}"

	// How the steps of a proof begin on the wire, for a proxy's traps.
	examineStep = "\r\ntime\r\n"
	listStep    = "\r\nL000"
	retireStep  = "\r\nY000"
	copyStep    = "\r\nC001"
	admitStep   = "\r\nE000"
)

// lineage is a primary and the replica that will be its heir.
type lineage struct {
	t         *testing.T
	maxTTL    time.Duration
	old, heir *testbed.Process
}

func startLineage(t *testing.T, maxTTL time.Duration, opts ...testbed.Option) *lineage {
	t.Helper()
	t.Parallel()
	group := bedtest.Group(t, 1, opts...)
	old, heir := group.Primary, group.Replicas[0]
	rig.Admit(t, "", maxTTL, old)
	require.NoError(t, testbed.AwaitReplicated(t.Context(), old, heir))
	return &lineage{t: t, maxTTL: maxTTL, old: old, heir: heir}
}

// promoteHeir leaves the old primary running. The heir gets none of its later writes.
func (l *lineage) promoteHeir() {
	l.t.Helper()
	require.NoError(l.t, testbed.AwaitReplicated(l.t.Context(), l.old, l.heir))
	require.NoError(l.t, testbed.Promote(l.t.Context(), l.heir))
}

// swapRoles has the old primary follow the heir, with no write lost.
func (l *lineage) swapRoles() { failOverTo(l.t, l.old, l.heir) }

// failOverTo runs FAILOVER, and waits until the primary follows its replica.
func failOverTo(t *testing.T, primary, replica testbed.Node) {
	t.Helper()
	require.NoError(t, testbed.HandOver(t.Context(), primary, replica))
}

func replicationField(t *testing.T, server testbed.Node, field string) string {
	t.Helper()
	value, err := testbed.Info(t.Context(), server, "replication", field)
	require.NoError(t, err)
	return value
}

func awaitReplicationField(t *testing.T, server testbed.Node, field, want string) {
	t.Helper()
	awaitPaced(t, field+" is "+want, func() bool { return replicationField(t, server, field) == want })
}

// awaitPaced calls done on the test's own goroutine, so that it may fail the test.
func awaitPaced(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(rig.Patience); !done(); time.Sleep(proofPace) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// repeatPaced calls step in the background, until stop is called or the test ends.
func repeatPaced(t *testing.T, pause time.Duration, step func(context.Context)) (stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), proofTTL)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			step(ctx)
			time.Sleep(pause)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// party is a client with a Sentinel of its own, so a test says when it sees a failover.
type party struct {
	*redlock.Client
	t        *testing.T
	sentinel *mockSentinel
	links    map[testbed.Node]*testbed.Proxy
}

// newcomer returns a client that has met no server yet. No trap makes it time out.
func (l *lineage) newcomer(server testbed.Node) *party {
	p := &party{t: l.t, sentinel: startMockSentinel(l.t), links: map[testbed.Node]*testbed.Proxy{}}
	p.sentinel.name(p.link(server).Addr())
	p.Client = rig.Dial(l.t, []string{p.sentinel.url()}, l.maxTTL, redlock.WithRoundTimeout(rig.Patience))
	return p
}

// prover returns a client that knows the old primary, and so can try a proof.
func (l *lineage) prover() *party {
	l.t.Helper()
	p := l.newcomer(l.old)
	require.NoError(l.t, p.Ready(rig.Context(l.t)))
	return p
}

// link returns the proxy through which the client reaches a server.
func (p *party) link(server testbed.Node) *testbed.Proxy {
	if p.links[server] == nil {
		p.links[server] = bedtest.Proxy(p.t, server.Addr())
	}
	return p.links[server]
}

// cutOff closes the client's links to all servers that it has known so far.
func (p *party) cutOff() {
	for _, link := range p.links {
		link.Cut()
	}
}

// moveTo has the Sentinel name a server, and keeps the client asking whether it could lock.
func (p *party) moveTo(server testbed.Node) {
	p.sentinel.name(p.link(server).Addr())
	repeatPaced(p.t, 2*proofPace, func(ctx context.Context) { _ = p.Ready(ctx) }) // the ledger tells
}

// jumpTo also cuts the client off from the other servers, which leaves it no way to prove anything.
func (p *party) jumpTo(server testbed.Node) {
	p.cutOff()
	p.link(server).Heal()
	p.moveTo(server)
}

// moveUntil is moveTo, and returns once the client's proof has run into the trap.
func (p *party) moveUntil(server testbed.Node, trap *testbed.Trap) {
	p.t.Helper()
	p.moveTo(server)
	select {
	case <-trap.Sprung():
	case <-rig.Context(p.t).Done():
		require.Fail(p.t, "the proof did not come to the trap")
	}
}

// standingOf reads a ledger without a client, which might change it.
func standingOf(t *testing.T, server testbed.Node) string {
	t.Helper()
	runID, err := testbed.Info(t.Context(), server, "server", "run_id")
	require.NoError(t, err)
	marker := runID
	if former := replicationField(t, server, "master_replid2"); strings.Trim(former, "0") != "" {
		marker += ":" + former
	}
	fields, err := server.Admin().HMGet(t.Context(), loneLedger, "quorate:v1:marker", "quorate:v1:quarantine", "quorate:v1:heir").Result()
	require.NoError(t, err)
	quarantineStart, _, _ := strings.Cut(fmt.Sprint(fields[1]), "/")
	switch {
	case fields[0] != marker:
		return "unstamped"
	case fields[1] == nil:
		return "admitted"
	case strings.HasPrefix(fmt.Sprint(fields[2]), quarantineStart):
		return "retired"
	}
	return "quarantined"
}

func awaitStanding(t *testing.T, server testbed.Node, want string) {
	t.Helper()
	awaitPaced(t, "the ledger is "+want, func() bool { return standingOf(t, server) == want })
}

// requireUnproven checks that a server, to which the client has moved, stays in quarantine
// for several tries of a proof.
func (p *party) requireUnproven(server testbed.Node) {
	p.t.Helper()
	awaitPaced(p.t, "the ledger is stamped", func() bool {
		standing := standingOf(p.t, server)
		return standing == "quarantined" || standing == "admitted"
	})
	for range 20 {
		_, err := p.TryLock(p.t.Context(), lockName)
		require.Error(p.t, err, "two holders")
		require.Equal(p.t, "quarantined", standingOf(p.t, server))
		time.Sleep(2 * proofPace)
	}
}

// requireHeld waits until the client has a verdict on a name, which must be that it is held.
func (p *party) requireHeld(name string) {
	p.t.Helper()
	require.NoError(p.t, p.Ready(rig.Context(p.t)))
	_, err := p.TryLock(p.t.Context(), name)
	require.ErrorIs(p.t, err, redlock.ErrHeld)
}

// hold takes the lock for longer than the test, with no renewal to disturb the scene.
func (p *party) hold() *redlock.Lease {
	p.t.Helper()
	return lock(p.t, p.Client, redlock.TTL(proofTTL), redlock.ManualRenewal())
}
