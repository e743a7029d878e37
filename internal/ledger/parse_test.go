package ledger

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func randomVote(rng *rand.Rand, ids *IDs) Vote {
	vote := Vote{
		ID: ids.Next(), Kind: []Kind{Exclusive, Shared, Permit}[rng.IntN(3)],
		TTL: time.Duration(rng.IntN(1e9)) * time.Millisecond, Token: rng.Int64N(1<<53) >> rng.IntN(54),
		Label: scramble(rng, 6, "host", " ", "*", "7", "\n", "\x00", "%d", "é"),
	}
	if vote.Kind == Permit {
		vote.Limit = 1 + rng.IntN(1024)
		vote.Seat = rng.IntN(vote.Limit)
	}
	return vote
}

func TestAVoteSurvivesItsEncoding(t *testing.T) {
	t.Parallel()
	rng, ids, seen := rand.New(rand.NewPCG(1, 0)), NewIDs(), map[ID]bool{}
	for range 5000 {
		vote := randomVote(rng, ids)
		parsed, err := ParseVote(string(vote.Encode()))
		require.NoError(t, err)
		require.Equal(t, vote, parsed)
		require.False(t, seen[vote.ID], "an id repeats")
		seen[vote.ID] = true
	}
}

// damage overwrites, drops or inserts bytes.
func damage(rng *rand.Rand, text string) string {
	for range rng.IntN(3) {
		from := rng.IntN(len(text) + 1)
		to := min(len(text), from+rng.IntN(1+rng.IntN(40)))
		text = text[:from] + scramble(rng, 3, "0", "9", "9999", "-", "+", " ", "p", ":", "\n", "\xff") + text[to:]
	}
	return text
}

// FuzzAnswers has seeded damage as its corpus, so that a plain run is a quick one.
func FuzzAnswers(f *testing.F) {
	rng, ids := rand.New(rand.NewPCG(2, 0)), NewIDs()
	sized := func(text string) string { return fmt.Sprintf("%04d%s", len(text), text) }
	for range 300 {
		vote := randomVote(rng, ids)
		encoded, state := string(vote.Encode()), "admitted 0 0 1000 1000 0000000000000007 0 a/- set 0"
		for _, sound := range []string{
			encoded, sized("2 lock 100") + sized("00000000000010001"+encoded), sized("17") + sized("a"), "17 3", "m12", "ktype",
			state, sized(state) + sized("GET") + sized(""), "17||0|hplain|1|m7 01",
			fmt.Sprintf("%s@%s%016d%016d%016d1000 900 a b", encoded[:len(ID{})], vote.ID[:], 5, vote.Token, 7),
		} {
			f.Add(damage(rng, sound))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = ParseProbe(text)
		_, _ = ParseOutputState(text, time.Second)
		_, _ = ParseRecord(text)
		ParsePage(text)
		ParseSweep(text)
		if text != "" && parseResult(text).Status == Done {
			require.Contains(t, "m=a", text[:1], "only these results mean done")
		}
		if output, err := ParseOutput(strings.Split(text, "|"), 2); err == nil {
			output.Result(0).Blocker()
			output.Result(1).Blocker()
		}
		if h := ParseHandOff(text); h != nil {
			require.Contains(t, text, fmt.Sprintf("@%s%016d%016d%016d", h.Vote[:], h.Proposal, h.Token, h.Time))
			require.True(t, strings.HasSuffix(text, " "+h.Marker+" "+h.History))
			require.Less(t, h.Token, int64(1)<<53)
		}
		if parsed, err := ParseVote(text); err == nil {
			require.Equal(t, text, string(parsed.Encode()), "only a vote that could have been written is read")
		}
	})
}

// These positions are format v1, or what the code around the table takes for granted.
func TestTableGivesTheStoredPositions(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]string{
		"vote.id": "1, 22", "vote.kind": "23, 23", "vote.seat": "24, 27", "vote.limit": "28, 31", "vote.ttl": "32, 40",
		"vote.token": "41, 56", "vote.label": "57", "record.vote": "17", "record.vote.id": "17, 38", "rank.id.client": "17, 28",
		"quarantine.length": "18", "#id": fmt.Sprint(len(ID{})), "#ticket": fmt.Sprint(len(noTicket)),
		"#bid.bucket": fmt.Sprint(len(Layout{}.appendBucket(nil, "key"))),
	} {
		require.Equal(t, want, inLua(path), path)
	}
	require.NotContains(t, lockScript().Source+upkeepScript().Source, "${")
}
