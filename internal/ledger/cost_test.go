package ledger

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// run sends one batch to the first database, with no model, and returns its results.
func (s orderRun) run(ops ...Request) (results []Result) {
	s.t.Helper()
	ctx := s.t.Context()
	keys, args := []string{Layout{}.Ledger(0)}, []any{"id", modelMaxTTL.Milliseconds(), 1}
	for _, op := range ops {
		keys, args = append(keys, op.Keys...), append(args, op.wire)
	}
	require.NoError(s.t, s.dbs[0].Set(ctx, "test:now", s.model.now, 0).Err())
	reply, err := s.dbs[0].EvalSha(ctx, s.hash, keys, args...).Slice()
	require.NoError(s.t, err)
	values := make([]string, len(reply))
	for i, value := range reply {
		values[i] = fmt.Sprint(value)
	}
	output, err := ParseOutput(values, len(ops))
	require.NoError(s.t, err)
	for i := range ops {
		results = append(results, output.Result(i))
	}
	return results
}

// runAll sends a request for each bidder, in full batches, and requires one status of all.
func (s orderRun) runAll(want Status, bidders []*bidder, request func(*bidder) Request) {
	s.t.Helper()
	for batch := range slices.Chunk(bidders, 256) {
		var ops []Request
		for _, b := range batch {
			ops = append(ops, request(b))
		}
		for _, result := range s.run(ops...) {
			require.Equal(s.t, want, result.Status)
		}
	}
}

func (s orderRun) bidders(n int, kind Kind, names ...int) (list []*bidder) {
	for range n {
		list = append(list, s.bidder(kind, names...))
	}
	return list
}

func acquiring(b *bidder) Request { return b.Acquire(b.Vote.Token, &b.ticket) }
func renewing(b *bidder) Request  { return b.Renew(0) }
func leaving(b *bidder) Request   { return b.Release(ReleaseOptions{Drop: &b.ticket}) }

// reads returns how many commands read the ledger or a plain key during do.
func (s orderRun) reads(do func()) int { return s.count(do, "hget", "hmget", "hscan", "get", "mget") }

// count returns how often these commands ran during do.
func (s orderRun) count(do func(), commands ...string) (total int) {
	require.NoError(s.t, s.server.Admin().ConfigResetStat(s.t.Context()).Err())
	do()
	stats, err := s.server.Admin().InfoMap(s.t.Context(), "commandstats").Result()
	require.NoError(s.t, err)
	for _, command := range commands {
		text, _, _ := strings.Cut(strings.TrimPrefix(stats["Commandstats"]["cmdstat_"+command], "calls="), ",")
		n, err := strconv.Atoi("0" + text)
		require.NoError(s.t, err)
		total += n
	}
	return total
}

// storedEntries checks the form and order of a key's lists, and returns their nodes.
func (s orderRun) storedEntries(key string) map[string]entry {
	fields, err := s.dbs[0].HGetAll(s.t.Context(), Layout{}.Ledger(0)).Result()
	require.NoError(s.t, err)
	r := ledgerReader{s.t, fields}
	r.indexes(key)
	return r.name(key)
}

// requireSweptClean lets everything expire, and checks that one sweep leaves nothing.
func (s orderRun) requireSweptClean() {
	s.model.advance(5 * modelMaxTTL)
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		cursor, _ = ParsePage(s.run(Sweep(0, cursor))[0].Text)
	}
	fields, err := s.dbs[0].HKeys(s.t.Context(), Layout{}.Ledger(0)).Result()
	require.NoError(s.t, err)
	for _, field := range fields {
		require.Regexp(s.t, lastingField, field)
	}
}

func TestReadersWithTwoTTLsRenewAtACostThatDoesNotGrow(t *testing.T) {
	t.Parallel()
	readsPerRenewal := func(n, divisor int) float64 {
		s := newOrderRun(t)
		defer s.requireSweptClean()
		readers := s.bidders(n, Shared, 0)
		for i := 0; i < n; i += 2 {
			readers[i].Vote.TTL = modelMaxTTL / time.Duration(divisor)
		}
		s.runAll(Done, readers, acquiring)
		reads := s.reads(func() {
			for range 2 {
				for some := range slices.Chunk(readers, n/20) {
					s.model.advance(tick)
					s.runAll(Done, some, renewing)
				}
			}
		})
		require.Len(t, s.storedEntries(modelKeys[0]), n)
		return float64(reads) / float64(2*n)
	}
	alike, mixed := readsPerRenewal(1000, 1), readsPerRenewal(1000, 2)
	t.Logf("reads per renewal: %.1f alike, %.1f mixed", alike, mixed)
	require.Less(t, mixed, 2*alike)
}

func TestListsStaySortedWhateverBecomesOfTheirPosts(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	defer s.requireSweptClean()
	readers, waiters := s.bidders(300, Shared, 0), s.bidders(300, Exclusive, 0, 1)
	s.runAll(Done, readers, acquiring)
	for range 12 {
		s.model.advance(tick)
		s.Shuffle(len(readers), func(i, j int) { readers[i], readers[j] = readers[j], readers[i] })
		s.Shuffle(len(waiters), func(i, j int) { waiters[i], waiters[j] = waiters[j], waiters[i] })
		s.runAll(Done, readers[:100], func(b *bidder) Request { return b.Release(ReleaseOptions{Remain: 20*tick + s.ticks(60)}) })
		s.runAll(Done, readers[100:200], renewing)
		s.runAll(Blocked, waiters[:150], acquiring)
		s.runAll(Done, waiters[150:], leaving)
		require.Len(t, s.storedEntries(modelKeys[0]), 300+150)
	}
}

func TestSeveralFreeNamesAreReadOncePerBatch(t *testing.T) {
	t.Parallel()
	reads := func(n int) int {
		s := newOrderRun(t)
		defer s.requireSweptClean()
		var bidders []*bidder
		for i := range n {
			bidders = append(bidders, s.wideBidder(2*i, 2))
		}
		return s.reads(func() {
			s.runAll(Done, bidders, acquiring)
			s.runAll(Done, bidders, leaving)
		})
	}
	require.Equal(t, reads(1), reads(64))
}

// waitersForABank returns n that wait, in no order, for name 0 and one of their own.
func (s orderRun) waitersForABank(n int) (waiters []*bidder) {
	for i := range n {
		b := s.wideBidder(i, 1)
		b.Keys = append(b.Keys, modelKeys[0])
		waiters = append(waiters, b)
	}
	s.Shuffle(n, func(i, j int) { waiters[i], waiters[j] = waiters[j], waiters[i] })
	return waiters
}

func TestWaitersForACommonNameComeAndGiveUpAtACostThatDoesNotGrow(t *testing.T) {
	t.Parallel()
	for _, held := range []bool{true, false} {
		s := newOrderRun(t)
		holder := s.bidder(Exclusive, 0)
		require.Equal(t, Done, s.status(acquiring(holder)))
		waiters := s.waitersForABank(2000)
		coming := s.reads(func() { s.runAll(Blocked, waiters, acquiring) }) / len(waiters)
		if !held {
			require.Equal(t, Done, s.status(leaving(holder)))
		}
		going := s.reads(func() { s.runAll(Done, waiters, leaving) }) / len(waiters)
		t.Logf("held %t: %d reads to come, %d to give up", held, coming, going)
		require.Less(t, coming, 64)
		require.Less(t, going, 24)
		s.requireSweptClean()
	}
}

func TestWaitersThatDiedCostTheSameHoweverMany(t *testing.T) {
	t.Parallel()
	reads := func(n int) int {
		s := newOrderRun(t)
		defer s.requireSweptClean()
		require.Equal(t, Done, s.status(acquiring(s.bidder(Exclusive, 0))))
		s.runAll(Blocked, s.waitersForABank(n), acquiring)
		s.model.advance(modelMaxTTL)
		return s.reads(func() { require.Equal(t, Done, s.status(acquiring(s.bidder(Exclusive, 0)))) })
	}
	require.Equal(t, reads(400), reads(2000))
}

func TestRequestsThatGoThroughTheListsWeighMore(t *testing.T) {
	t.Parallel()
	weight := func(kind Kind, keys ...string) int {
		claim := Claim{Layout: &Layout{}, Keys: keys, Vote: Vote{Kind: kind}}
		request := claim.Acquire(1, nil)
		return request.Weight()
	}
	require.Equal(t, 1, weight(Exclusive, "a"))
	require.Equal(t, listedWeight, weight(Shared, "a"))
	require.Equal(t, 2*listedWeight, weight(Exclusive, "a", "b"))
}
