package fleet

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/quorum"
)

const maxTTL = time.Minute

// pair is a fleet of two new masters. It is not active, so the test takes each
// step of the upkeep itself; and no survey ends without one that may not vote.
type pair struct {
	*Fleet
	t       *testing.T
	servers [2]*testbed.Process
}

func newPair(t *testing.T) *pair {
	p := &pair{t: t}
	var sources []master.Source
	for i := range p.servers {
		p.servers[i] = bedtest.Master(t)
		source, err := master.Access{}.Parse(p.servers[i].Addr())
		require.NoError(t, err)
		sources = append(sources, source)
	}
	settings := safety.Settings{MaxTTL: maxTTL, Drift: clock.DefaultDrift}
	p.Fleet = Start(sources, Config{Config: server.Config{Settings: settings, Timeout: 30 * time.Second}, GuessedMaxTTL: maxTTL})
	t.Cleanup(p.Stop)
	return p
}

func (p *pair) admit(index int, stored time.Duration) {
	require.NoError(p.t, fresh.SkipQuarantine(p.t.Context(), p.servers[index].Admin(), ledger.Layout{}, stored))
}

func (p *pair) set(index int, field, value string) {
	require.NoError(p.t, p.servers[index].Admin().HSet(p.t.Context(), p.Layout().Ledger(0), ledger.Namespace+field, value).Err())
}

// outwait gives a master a quarantine for that MaxTTL, which has just run out.
func (p *pair) outwait(index int, stored time.Duration) {
	p.admit(index, stored)
	length := 2 * stored
	p.set(index, "quarantine", fmt.Sprint(time.Now().Add(-length-time.Second).UnixMicro(), "/", length.Microseconds()))
}

// look sees to the notes first, since a change to those would have the masters surveyed anew.
func (p *pair) look() []survey {
	p.tendNotes(p.t.Context(), p.surveyUntil(p.t.Context(), []int{0}, (*Round).heardAll))
	return p.surveyUntil(p.t.Context(), []int{0}, (*Round).heardAll)
}

func (p *pair) ledger(index int) ledger.State { return p.look()[0].ledgers[index] }

func TestFloorCoversATokenGivenAsTheQuarantineEnded(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.admit(0, maxTTL)
	p.outwait(1, maxTTL)
	seen := p.look()
	p.set(0, "top", "4000000000000000")

	require.True(t, p.advanceSurveyed(t.Context(), seen))
	require.Equal(t, ledger.Admitted, p.ledger(1).Standing)
	require.Equal(t, "4000000000000000", p.servers[1].Admin().HGet(t.Context(), p.Layout().Ledger(0), ledger.Namespace+"floor").Val())
}

func TestFloorCoversTheAdmittersOwnToken(t *testing.T) {
	t.Parallel()
	const token = 4_000_000_000_000_000
	p := newPair(t)
	p.admit(0, maxTTL)
	p.outwait(1, maxTTL)
	p.NoteToken(token)

	require.True(t, p.advanceSurveyed(t.Context(), p.look()))
	require.EqualValues(t, token, p.ledger(1).Top)
}

func TestQuarantineForTooSmallAMaxTTLIsLengthened(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.admit(0, maxTTL)
	p.outwait(1, time.Second)

	require.True(t, p.advance(t.Context(), []int{0}))
	state := p.ledger(1)
	require.Equal(t, ledger.Quarantined, state.Standing)
	require.Greater(t, state.Left, maxTTL/2)
}

func TestLargerMaxTTLThatShowsAtTheLastLookStopsTheAdmission(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.admit(0, maxTTL)
	p.outwait(1, maxTTL)
	seen := p.look()
	p.admit(0, time.Hour)

	require.False(t, p.advanceSurveyed(t.Context(), seen))
	require.Equal(t, ledger.Quarantined, p.ledger(1).Standing)
}

// The two ledgers are alike, but the length of a quarantine depends on the server.
func TestStampAppliesOnlyOnTheServerThatWasProbed(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	stamp := ledger.Stamp(0, p.ledger(0), ledger.QuarantineTerms{
		Length: maxTTL, Limits: ledger.Limits{MaxTTL: maxTTL, TTLCap: maxTTL}, Basis: ledger.Set,
	})

	require.Equal(t, quorum.Of(0), p.Tell(stamp, p.All()).heardAll(t.Context()).Tally().Yes)
	require.Equal(t, ledger.Quarantined, p.ledger(0).Standing)
	require.Equal(t, ledger.Unstamped, p.ledger(1).Standing)
}

func TestAmendmentShortensNoQuarantine(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	require.True(t, p.advance(t.Context(), []int{0}))
	before := p.ledger(0)
	shorter := ledger.QuarantineTerms{Length: time.Second, Limits: ledger.Limits{MaxTTL: time.Second, TTLCap: time.Second}, Basis: ledger.Set}

	require.Equal(t, quorum.Of(0), p.Tell(ledger.Stamp(0, before, shorter), quorum.Of(0)).heardAll(t.Context()).Tally().Yes)
	require.Equal(t, shorter.Limits, p.ledger(0).Limits)
	require.Equal(t, before.Length, p.ledger(0).Length)
}
