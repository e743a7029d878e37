package master

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

type replyBox chan Reply

func (b replyBox) Deliver(_ int, reply Reply) { b <- reply }

// The script answers its shortcuts first, so results do not come in the batch's order.
func TestEachOperationOfABatchGetsItsOwnResult(t *testing.T) {
	t.Parallel()
	server, ids := bedtest.Master(t), NewIDs()
	cfg := &Config{MaxTTL: time.Minute, Masters: 1, Drift: clock.DefaultDrift, Timeout: time.Minute, OnIdentity: func() {}, OnStep: func(int, clock.Step) {}}
	require.NoError(t, SkipQuarantine(t.Context(), server.Admin(), cfg.Layout, cfg.MaxTTL))
	source, err := Parse(server.Addr())
	require.NoError(t, err)
	m := Start(source, 0, cfg)
	defer m.Stop()
	submit := func(op Op) replyBox {
		box := make(replyBox, 1)
		op.Sink, op.Expires = box, time.Now().Add(time.Minute)
		m.Submit(&op)
		return box
	}
	claim := func(key string) *Claim {
		return &Claim{Layout: &cfg.Layout, Keys: []string{key}, Vote: Vote{ID: ids.Next(), Kind: Exclusive, TTL: time.Minute, Token: 1}}
	}
	marked := claim("marked")
	for _, op := range []func() Op{
		func() Op { return claim("held").Acquire(1, nil) },
		func() Op { return marked.Acquire(7, nil) },
		func() Op { return marked.Release(Parting{}) },
	} {
		require.Equal(t, Done, (<-submit(op())).Status)
	}

	// A frozen server holds up the first batch, so that the rest travel together.
	require.NoError(t, server.Pause())
	refused := []replyBox{submit(claim("held").Acquire(1, nil))}
	for range 50 {
		refused = append(refused, submit(claim("held").Acquire(1, nil)))
	}
	granted, probe := submit(claim("marked").Acquire(1, nil)), submit(Probe(0))
	require.NoError(t, server.Resume())
	for _, box := range refused {
		require.Equal(t, Held, (<-box).Status)
	}
	require.EqualValues(t, 7, (<-granted).Mark)
	require.Contains(t, (<-probe).Text, Admitted)
}
