package master

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

type replyBox chan server.Reply

func (b replyBox) Deliver(_ int, reply server.Reply) { b <- reply }

// loneRoster is that of a client with one master.
type loneRoster struct{}

func (loneRoster) NoteFor(int) *string              { return new("1") }
func (loneRoster) RuledOutBy(int, ledger.Notes) int { return 0 }

// The script answers its shortcuts first, so results do not come in the batch's order.
func TestEachOperationOfABatchGetsItsOwnResult(t *testing.T) {
	t.Parallel()
	node, ids := bedtest.Master(t), ledger.NewIDs()
	cfg := &server.Config{
		Settings: safety.Settings{MaxTTL: time.Minute, Masters: 1, Drift: clock.DefaultDrift},
		Timeout:  time.Minute, OnIdentity: func() {}, OnStep: func(int, clock.Step, bool) {}, Roster: loneRoster{},
	}
	require.NoError(t, fresh.SkipQuarantine(t.Context(), node.Admin(), cfg.Layout, cfg.MaxTTL))
	source, err := Access{}.Parse(node.Addr())
	require.NoError(t, err)
	m := Start(source, 0, cfg)
	defer m.Stop()
	submit := func(request ledger.Request) replyBox {
		box := make(replyBox, 1)
		m.Submit(&server.Op{Request: request, Sink: box, Expires: time.Now().Add(time.Minute)})
		return box
	}
	claim := func(key string) *ledger.Claim {
		return &ledger.Claim{Layout: &cfg.Layout, Keys: []string{key}, Vote: ledger.Vote{ID: ids.Next(), Kind: ledger.Exclusive, TTL: time.Minute, Token: 1}}
	}
	marked := claim("marked")
	for _, op := range []func() ledger.Request{
		func() ledger.Request { return claim("held").Acquire(1, nil) },
		func() ledger.Request { return marked.Acquire(7, nil) },
		func() ledger.Request { return marked.Release(ledger.ReleaseOptions{}) },
	} {
		require.Equal(t, ledger.Done, (<-submit(op())).Status)
	}

	// A frozen server holds up the first batch, so that the rest travel together.
	require.NoError(t, node.Pause())
	refused := []replyBox{submit(claim("held").Acquire(1, nil))}
	for range 50 {
		refused = append(refused, submit(claim("held").Acquire(1, nil)))
	}
	granted, probe := submit(claim("marked").Acquire(1, nil)), submit(ledger.Probe(0))
	require.NoError(t, node.Resume())
	for _, box := range refused {
		require.Equal(t, ledger.Blocked, (<-box).Status)
	}
	require.EqualValues(t, 7, (<-granted).Mark)
	require.Contains(t, (<-probe).Text, ledger.Admitted)
}
