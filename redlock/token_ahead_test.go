package redlock_test

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// tokensAhead returns masters whose tokens are ahead of their clocks, as after a fast clock was corrected.
func tokensAhead(t *testing.T) *rig.Rig {
	r := rig.New(t, 3, longTTL)
	onMasters(t, r.Masters, "hset", ledgerKey, "quorate:v1:floor", time.Now().Add(bootError).UnixMicro())
	return r
}

// asReleased rewrites a detached lease as the released version has it: with the end of
// HoldAtLeast counted from the token, and no other word of it.
func asReleased(t *testing.T, detached string, token int64, least time.Duration) string {
	t.Helper()
	const prefix = "quorate1."
	text, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(detached, prefix))
	require.NoError(t, err)
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(text, &fields))
	end := json.RawMessage(strconv.FormatInt(token+least.Microseconds(), 10))
	text, err = json.Marshal(map[string]json.RawMessage{"p": fields["p"], "n": fields["n"], "v": fields["v"], "k": end})
	require.NoError(t, err)
	return prefix + base64.RawURLEncoding.EncodeToString(text)
}

func TestTokensThatAreAheadDoNotLengthenHoldAtLeast(t *testing.T) {
	t.Parallel()
	const least = time.Minute
	for name, byReleased := range map[string]bool{"current": false, "released": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := tokensAhead(t)
			old := lockEverywhere(t, r.Client(patient), job, redlock.HoldAtLeast(least))
			detached := mustDetach(t, old)
			if byReleased {
				detached = asReleased(t, detached, old.Token(), least)
			}
			heir := r.Client(patient)
			lease, err := heir.Resume(rig.Context(t), detached)
			require.NoError(t, err)
			mustUnlock(t, lease)

			left := untilHolders(t, heir, job, 1)[0].Left
			require.Less(t, left, least+rig.Patience)
			require.Greater(t, left, least-rig.Patience)
		})
	}
}

func TestHoldAtLeastRunsOutWhileDetachedThoughTokensAreAhead(t *testing.T) {
	t.Parallel()
	const least = time.Second
	r := tokensAhead(t)
	c := r.Client(patient)
	detached := mustDetach(t, lockEverywhere(t, c, job, redlock.HoldAtLeast(least)))
	time.Sleep(3 * least)
	lease, err := c.Resume(rig.Context(t), detached)
	require.NoError(t, err)
	mustUnlock(t, lease)
	require.NoError(t, tryErr(t, c, job))
}

func TestSinceIsTheGrantThoughTokensAreAhead(t *testing.T) {
	t.Parallel()
	const label, clockError = "the label", time.Second
	r := tokensAhead(t)
	c, operator := r.Client(patient), r.Client(patient)
	// The first token is raised above the floor, and the second is proposed above the first.
	for _, name := range []string{"raised", "proposed"} {
		began := time.Now()
		lease := lockEverywhere(t, c, name, redlock.Label(label))
		granted := time.Now()
		time.Sleep(2 * clockError)
		require.NoError(t, lease.Extend(t.Context()))

		refusedBy, known := redlock.HolderOf(tryErr(t, operator, name))
		require.True(t, known)
		for _, holder := range []redlock.Holder{untilHolders(t, operator, name, 1)[0], refusedBy} {
			require.WithinRange(t, holder.Since, began.Add(-clockError), granted.Add(clockError), name)
			require.Equal(t, label, holder.Label)
		}
	}
}

func TestSinceOfAnUndatedVoteIsNotInTheFuture(t *testing.T) {
	t.Parallel()
	vote := v1Entry{id: strings.Repeat("a", 22), deadline: farAhead, token: time.Now().Add(bootError).UnixMicro()}
	_, c := v1Rig(t, v1SingleVote(vote))
	refusedBy, known := redlock.HolderOf(tryErr(t, c, job))
	require.True(t, known)
	for _, holder := range []redlock.Holder{untilHolders(t, c, job, 1)[0], refusedBy} {
		require.WithinDuration(t, time.Now(), holder.Since, rig.Patience)
	}
}
