package master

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
		vote.Slot = rng.IntN(vote.Limit)
	}
	return vote
}

func TestAVoteSurvivesItsLine(t *testing.T) {
	t.Parallel()
	rng, ids, seen := rand.New(rand.NewPCG(1, 0)), NewIDs(), map[ID]bool{}
	for range 5000 {
		vote := randomVote(rng, ids)
		parsed, err := ParseVote(string(vote.AppendLine(nil)))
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

func TestDamagedAnswersNeverPanic(t *testing.T) {
	t.Parallel()
	rng, ids := rand.New(rand.NewPCG(2, 0)), NewIDs()
	sized := func(text string) string { return fmt.Sprintf("%04d%s", len(text), text) }
	for range 3000 {
		vote := randomVote(rng, ids)
		line := string(vote.AppendLine(nil))
		for _, sound := range []string{
			line, sized("2 lock 100") + sized("00000000000010001"+line), sized("17") + sized("a"), "17 3", "m12", "ktype",
			sized("admitted 0 0 1000 1000 0000000000000007 0 a/- set 0") + sized("GET") + sized(""),
			"run_id:a\r\nmaster_replid:b\r\nrole:master\r\n",
		} {
			text := damage(rng, sound)
			require.NotPanics(t, func() {
				_, _ = ParseProbe(text)
				_, _ = ParseRecord(text)
				_, _ = parseIdentity(text, false)
				ParsePage(text)
				ParseSweep(text)
				parseResult(text, &Reply{})
			}, "%q", text)
			if parsed, err := ParseVote(text); err == nil {
				require.Equal(t, text, string(parsed.AppendLine(nil)), "only a line that could have been written is read")
			}
		}
	}
}

func TestParseNeverRepeatsAPassword(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	rng := rand.New(rand.NewPCG(3, 0))
	noise := func() string {
		return scramble(rng, 2, "/", "?", "#", "%", "%zz", "@", ":", " ", "=", "&", ",", "[", "]", "1", "\n", "://")
	}
	forms := []string{
		"redis://user:PW@host:6379/0", "rediss://:PW@host", " REDIS://user:PW@host:port", "user:PW@host:6379", ":PW@host",
		"unix://user:PW@/run/redis.sock", "http://user:PW@host", "redis:/user:PW@host", "redis://host:6379?password=PW",
		"redis://user:PW@host?dial_timeout=soon", "redis+cluster://user:PW@host:7000?addr=other:7000",
		"redis+sentinel://user:PW@host:26379?master_name=m", "redis+sentinel://host:26379?master_name=m&password=PW",
	}
	leaks := map[string]string{}
	for range 30_000 {
		form := forms[rng.IntN(len(forms))]
		address := strings.Replace(form, "PW", noise()+secret+noise(), 1)
		source, err := Parse(address)
		if shown := fmt.Sprint(source.Name, " ", err); strings.Contains(shown, secret) {
			leaks[form] = fmt.Sprintf("%q shows as %q", address, shown)
		}
	}
	require.Empty(t, leaks)
}

func TestParseNamesAMasterByItsAddress(t *testing.T) {
	t.Parallel()
	for address, name := range map[string]string{
		" host:6380 ":                    "host:6380",
		"[::1]:6380":                     "[::1]:6380",
		"Redis://user:p%2Fw@host/3":      "host:6379",
		"rediss://:pw@host:1":            "host:1",
		"unix://user:pw@/run/redis.sock": "/run/redis.sock",
	} {
		source, err := Parse(address)
		require.NoError(t, err, address)
		require.Equal(t, name, source.Name)
	}
	for _, address := range []string{"", "host", "redis://", "redis://host:0", "redis://host:70000", "a:1,b:2", "redis://host/db"} {
		_, err := Parse(address)
		require.Error(t, err, address)
	}
}
