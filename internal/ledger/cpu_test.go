package ledger

import (
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
)

// workload makes the batches of one round. It leaves no vote or ticket behind.
type workload struct {
	ids     *IDs
	token   int64
	batches [][]Request
}

func (w *workload) bidder(kind Kind, keys ...string) *bidder {
	w.token += 10
	vote := Vote{ID: w.ids.Next(), Kind: kind, TTL: time.Minute, Token: w.token, Label: "host"}
	claim := &Claim{Layout: &Layout{}, Keys: keys, Vote: vote, Offers: kind == Exclusive && len(keys) == 1}
	return &bidder{Claim: claim, ticket: Ticket{Time: w.token, ID: w.ids.Next(), Kind: kind, Life: time.Second}}
}

func (w *workload) send(ops ...Request) { w.batches = append(w.batches, ops) }

// inAndOut has n bidders acquire in one batch, and release in the next.
func (w *workload) inAndOut(n int, next func(name string) *bidder) {
	var in, out []Request
	for i := range n {
		b := next(strconv.Itoa(i))
		in, out = append(in, acquiring(b)), append(out, leaving(b))
	}
	w.send(in...)
	w.send(out...)
}

// BenchmarkServerTime reports how long Redis spends in a call of the script, for ours and for the
// release's. The two take turns, and each figure is the median of the rounds.
func BenchmarkServerTime(b *testing.B) {
	db := bedtest.Master(b).Admin()
	for _, load := range []struct {
		name  string
		times int
		step  func(w *workload)
	}{
		{"lone", 25, func(w *workload) { w.inAndOut(1, func(name string) *bidder { return w.bidder(Exclusive, name) }) }},
		{"batch of 64", 2, func(w *workload) { w.inAndOut(64, func(name string) *bidder { return w.bidder(Exclusive, name) }) }},
		{"two names", 25, func(w *workload) { w.inAndOut(1, func(string) *bidder { return w.bidder(Exclusive, "a", "b") }) }},
		{"8 readers", 5, func(w *workload) { w.inAndOut(8, func(string) *bidder { return w.bidder(Shared, "a") }) }},
		{"refused try", 1, func(w *workload) {
			holder := w.bidder(Exclusive, "a")
			w.send(trying(holder))
			for range 50 {
				w.send(trying(w.bidder(Exclusive, "a")))
			}
			w.send(leaving(holder))
		}},
		{"join and hand-off", 1, func(w *workload) {
			var line []*bidder
			for i := 0; i < 25 || len(line) > 0; i++ {
				if i < 25 {
					line = append(line, w.bidder(Exclusive, "a"))
					w.send(acquiring(line[len(line)-1]))
				}
				if i >= 4 {
					w.token += 10
					w.send(line[0].Release(ReleaseOptions{Drop: &line[0].ticket, Token: w.token}))
					line = line[1:]
				}
			}
		}},
	} {
		b.Run(load.name, func(b *testing.B) {
			require.NoError(b, db.FlushAll(b.Context()).Err())
			require.NoError(b, db.HSet(b.Context(), Layout{}.Ledger(0), admittedLedger).Err())
			w, micros := &workload{ids: NewIDs(), token: time.Now().UnixMicro()}, map[string][]float64{}
			for b.Loop() {
				for unit, script := range map[string]*Script{"µs/call": lockScript(), "released-µs/call": releasedScript(b)} {
					w.batches = nil
					for range load.times {
						load.step(w)
					}
					micros[unit] = append(micros[unit], serverTime(b, db, script, w.batches))
				}
			}
			for unit, rounds := range micros {
				slices.Sort(rounds)
				b.ReportMetric(rounds[len(rounds)/2], unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

var microsPerCall = regexp.MustCompile(`cmdstat_evalsha:.*usec_per_call=([0-9.]+)`)

func serverTime(b *testing.B, db *redis.Client, script *Script, batches [][]Request) float64 {
	ctx, pipe := b.Context(), db.Pipeline()
	hash, err := db.ScriptLoad(ctx, script.Source).Result()
	require.NoError(b, err)
	pipe.ConfigResetStat(ctx)
	for _, ops := range batches {
		keys, args := callOf(ops, withShortcuts)
		pipe.EvalSha(ctx, hash, keys, args...)
	}
	stats := pipe.Info(ctx, "commandstats")
	_, err = pipe.Exec(ctx)
	require.NoError(b, err)
	micros, err := strconv.ParseFloat(microsPerCall.FindStringSubmatch(stats.Val())[1], 64)
	require.NoError(b, err)
	return micros
}
