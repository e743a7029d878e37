package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
)

var hourLong = QuarantineTerms{Length: time.Hour, Limits: Limits{MaxTTL: time.Minute, TTLCap: time.Minute}, Basis: Set}

// standingRun is a client that lists one master, whose identity is "id".
type standingRun struct {
	t  *testing.T
	db *redis.Client
}

// ownFields are a ledger's own, without the namespace.
type ownFields map[string]string

// newStandingRun leaves the server with an admitted ledger, but for the changes.
func newStandingRun(t *testing.T, db *redis.Client, changes ownFields) standingRun {
	require.NoError(t, db.FlushAll(t.Context()).Err())
	for _, set := range []ownFields{{"marker": "id", "maxttl": "60000", "ttlcap": "60000", "masters": "1"}, changes} {
		for field, value := range set {
			require.NoError(t, db.HSet(t.Context(), Layout{}.Ledger(0), Namespace+field, value).Err())
		}
	}
	return standingRun{t, db}
}

func (s standingRun) send(request Request) Result {
	keys := append([]string{Layout{}.Ledger(0)}, request.Keys...)
	values, err := s.db.Eval(s.t.Context(), request.Script().Source, keys, "id", 60000, 1, request.wire).Slice()
	require.NoError(s.t, err)
	var texts []string
	for _, value := range values {
		texts = append(texts, fmt.Sprint(value))
	}
	output, err := ParseOutput(texts, 1)
	require.NoError(s.t, err)
	return output.Result(0)
}

func (s standingRun) state() State {
	probed, err := ParseProbe(s.send(Probe(0)).Text)
	require.NoError(s.t, err)
	return probed.State
}

func (s standingRun) stamp() State {
	require.Equal(s.t, Done, s.send(Stamp(0, s.state(), hourLong)).Status)
	return s.state()
}

// These began, and ended, long ago.
const oldQuarantine, oldRetirement = "0000000000000001/1", "0000000000000001 heir 1"

// Each request has the ledger's present version, so only its standing can refuse it.
func TestStandingChangesOnlyFromTheRightOne(t *testing.T) {
	t.Parallel()
	db := bedtest.Master(t).Admin()
	ledgers := map[string]ownFields{
		"admitted":                     {},
		"admitted for another list":    {"masters": "3"},
		"another's":                    {"marker": "other"},
		"another's, in quarantine":     {"marker": "other", "quarantine": oldQuarantine},
		"in quarantine":                {"quarantine": fmt.Sprintf("0000000000000001/%d", time.Now().Add(time.Hour).UnixMicro())},
		"outwaited":                    {"quarantine": oldQuarantine},
		"outwaited under another list": {"quarantine": oldQuarantine, "masters": "3"},
		"retired":                      {"quarantine": oldQuarantine, "heir": oldRetirement},
	}
	for verb, c := range map[string]struct {
		request func(seen State) Request
		doneOn  []string
	}{
		"stamp": {
			func(seen State) Request { return Stamp(0, seen, hourLong) },
			[]string{"another's", "another's, in quarantine", "in quarantine", "outwaited", "outwaited under another list", "retired"},
		},
		"admit":        {func(seen State) Request { return Admit(0, seen, 1) }, []string{"outwaited"}},
		"admit proven": {func(seen State) Request { return AdmitProven(0, seen, 1) }, []string{"in quarantine", "outwaited"}},
		"set limits": {
			func(State) Request { return SetLimits(0, hourLong.Limits) },
			[]string{"admitted", "admitted for another list", "in quarantine", "outwaited", "outwaited under another list"},
		},
		"retire": {func(State) Request { return Retire(0, "heir", time.Second) }, []string{"admitted", "retired"}},
	} {
		t.Run(verb, func(t *testing.T) {
			var doneOn []string
			for name, changes := range ledgers {
				s := newStandingRun(t, db, changes)
				before := s.state()
				if s.send(c.request(before)).Status == Done {
					doneOn = append(doneOn, name)
				} else {
					require.Equal(t, before.Version, s.state().Version, name)
				}
			}
			require.ElementsMatch(t, c.doneOn, doneOn)
		})
	}
}

func TestWhatAChangeOfStandingLeaves(t *testing.T) {
	t.Parallel()
	db := bedtest.Master(t).Admin()

	t.Run("replaced marker", func(t *testing.T) {
		require.Equal(t, "other", newStandingRun(t, db, ownFields{"marker": "other"}).stamp().Replaced)
		require.Equal(t, "-", newStandingRun(t, db, ownFields{"marker": "other", "quarantine": oldQuarantine}).stamp().Replaced)
	})
	t.Run("new start", func(t *testing.T) {
		require.Positive(t, newStandingRun(t, db, ownFields{"quarantine": oldQuarantine, "heir": oldRetirement}).stamp().Left)
	})
	t.Run("own list", func(t *testing.T) {
		require.Zero(t, newStandingRun(t, db, ownFields{"marker": "other", "masters": "3"}).stamp().OtherList)
		require.Zero(t, newStandingRun(t, db, ownFields{"quarantine": oldQuarantine, "masters": "3"}).stamp().OtherList)
	})
	t.Run("higher top", func(t *testing.T) {
		for floor, top := range map[int64]int64{3: 5, 7: 7} {
			s := newStandingRun(t, db, ownFields{"quarantine": oldQuarantine, "top": "0000000000000005"})
			require.Equal(t, Done, s.send(Admit(0, s.state(), floor)).Status)
			require.Equal(t, top, s.state().Top)
		}
	})
	t.Run("one vote", func(t *testing.T) {
		s, ids := newStandingRun(t, db, ownFields{"marker": "other"}), NewIDs()
		seen, stale, next := s.stamp(), ids.Next(), ids.Next()
		inherit := func(id ID, left time.Duration) Status {
			return s.send(Inherit(&Layout{}, "job", seen, StoredVote{Vote: Vote{ID: id, Kind: Exclusive, TTL: time.Hour}, Left: left})).Status
		}
		require.Equal(t, Done, inherit(stale, time.Hour))
		require.Equal(t, Blocked, inherit(next, time.Hour))
		require.Equal(t, Done, inherit(stale, 0))
		require.Equal(t, Done, inherit(next, time.Hour))
	})
}
