package ledger

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
)

// scramble joins up to most random pieces.
func scramble(rng *rand.Rand, most int, pieces ...string) (text string) {
	for range rng.IntN(most + 1) {
		text += pieces[rng.IntN(len(pieces))]
	}
	return text
}

func TestSlotsAgreeWithARealCluster(t *testing.T) {
	t.Parallel()
	layout, rng := Layout{Prefix: "app:", Cluster: true}, rand.New(rand.NewPCG(1, 0))
	want := map[string]int{}
	for range 5000 {
		key := scramble(rng, 8, "{", "}", "{}", "a", "b", "\x00", "\xff", "é", " ")
		want[key] = layout.Shard(key)
	}
	for _, shard := range layout.Shards() {
		want[layout.Ledger(shard)] = shard
	}
	pipe, got := bedtest.Cluster(t, 1, 0).Nodes[0].Admin().Pipeline(), map[string]*redis.IntCmd{}
	for key := range want {
		got[key] = pipe.ClusterKeySlot(t.Context(), key)
	}
	_, err := pipe.Exec(t.Context())
	require.NoError(t, err)
	for key, slot := range want {
		require.EqualValues(t, got[key].Val(), slot, "%q", key)
	}
}

func TestASlotsTagIsTheSmallestInteger(t *testing.T) {
	t.Parallel()
	for n := range int32(200_000) {
		if tag := slotTags()[slotOf(strconv.Itoa(int(n)))]; tag > n {
			t.Fatalf("%d is in the slot of tag %d", n, tag)
		}
	}
}

func TestBucketsAreBoundedAndAllUsed(t *testing.T) {
	t.Parallel()
	for layout, want := range map[Layout]int{{}: databaseBuckets, {Cluster: true}: slotBuckets} {
		buckets := map[string]bool{}
		for n := range 100_000 {
			buckets[string(layout.appendBucket(nil, "order:"+strconv.Itoa(n)))] = true
		}
		require.Len(t, buckets, want)
	}
}

// Clients of different releases must find a key's mark in the same field.
func TestBucketsAreThoseOfFormatV1(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]struct{ database, cluster string }{
		"job":          {"208", "000"},
		"app:order:42": {"c29", "001"},
		"{é}":          {"aea", "002"},
	} {
		require.Equal(t, "quorate:v1:"+want.database, string(Layout{}.appendBucket(nil, key)), key)
		require.Equal(t, "quorate:v1:"+want.cluster, string(Layout{Cluster: true}.appendBucket(nil, key)), key)
	}
}
