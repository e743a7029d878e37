package ledger

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

//go:embed testdata/virtual-time.lua
var virtualTime string

const (
	tick        = 10 * time.Millisecond // coarse, so that deadlines often tie with the time
	modelMaxTTL = time.Second
)

// bed is a real server with two databases, on which scripts run in virtual time.
type bed struct {
	server *testbed.Process
	dbs    [2]*redis.Client
	hashes map[*Script]string
}

func newBed(t *testing.T) *bed {
	b := &bed{server: bedtest.Master(t), hashes: map[*Script]string{}}
	for i := range b.dbs {
		b.dbs[i] = redis.NewClient(&redis.Options{Addr: b.server.Addr(), DB: i})
		t.Cleanup(func() { require.NoError(t, b.dbs[i].Close()) })
	}
	return b
}

// admittedLedger has the fields that let the client of these tests vote.
var admittedLedger = map[string]string{
	Namespace + "marker": "id", Namespace + "maxttl": "1000", Namespace + "ttlcap": "1000", Namespace + "masters": "1", Namespace + "lists": "1",
}

// newRun leaves each database with an admitted ledger, and nothing else.
func (b *bed) newRun(t *testing.T, seed uint64) *scriptRun {
	require.NoError(t, b.server.Admin().FlushAll(t.Context()).Err())
	for _, db := range b.dbs {
		require.NoError(t, db.HSet(t.Context(), Layout{}.Ledger(0), admittedLedger).Err())
	}
	return &scriptRun{bed: b, t: t, Rand: rand.New(rand.NewPCG(seed, 0)), model: newModel(modelKeys), ids: NewIDs(), seen: map[string]bool{}}
}

// way says which code runs a batch.
type way int

const (
	withShortcuts way = iota
	withVerbs
	withRelease
)

// callOf returns the keys and arguments of a batch.
func callOf(ops []Request, how way) (keys []string, args []any) {
	keys, args = []string{Layout{}.Ledger(0)}, []any{"id", modelMaxTTL.Milliseconds(), 1}
	for _, op := range ops {
		if how == withVerbs {
			op.wire = string(op.Verb) + op.wire[1:]
		}
		keys, args = append(keys, op.Keys...), append(args, op.wire)
	}
	return keys, args
}

// outputOf reads a script's reply to n requests, on a ledger that needs no describing.
func outputOf(t *testing.T, reply *redis.Cmd, n int) Output {
	t.Helper()
	values, err := reply.Slice()
	require.NoError(t, err)
	var texts []string
	for _, value := range values {
		texts = append(texts, fmt.Sprint(value))
	}
	output, err := ParseOutput(texts, n)
	require.NoError(t, err)
	require.Empty(t, output.State)
	return output
}

// send runs a batch at the model's time, and returns each request's result as it came.
func (s *scriptRun) send(db int, how way, ops ...Request) []string {
	s.t.Helper()
	ctx, script := s.t.Context(), ops[0].Script()
	if how == withRelease {
		script = releasedScript(s.t)
	}
	if s.hashes[script] == "" {
		hash, err := s.dbs[db].ScriptLoad(ctx, virtualTime+script.Source).Result()
		require.NoError(s.t, err)
		s.hashes[script] = hash
	}
	keys, args := callOf(ops, how)
	pipe := s.dbs[db].Pipeline()
	pipe.Set(ctx, "test:now", s.model.now, 0)
	reply := pipe.EvalSha(ctx, s.hashes[script], keys, args...)
	_, err := pipe.Exec(ctx)
	require.NoError(s.t, err)
	output := outputOf(s.t, reply, len(ops))
	require.Equal(s.t, s.model.now, output.Time)
	return append(output.results, make([]string, len(ops)-len(output.results))...)
}

// snapshot is all that one database holds.
type snapshot struct{ ledger, plain, expiry map[string]string }

// snapshot leaves out the sweep's cursor, which depends on how the server has hashed the fields.
func (s *scriptRun) snapshot(db int) snapshot {
	ctx, pipe := s.t.Context(), s.dbs[db].Pipeline()
	fields, expiry, plain := pipe.HGetAll(ctx, Layout{}.Ledger(0)), pipe.HGetAll(ctx, "test:expiry"), pipe.MGet(ctx, modelKeys...)
	_, err := pipe.Exec(ctx)
	require.NoError(s.t, err)
	stored := snapshot{fields.Val(), map[string]string{}, expiry.Val()}
	delete(stored.ledger, Namespace+"sweep")
	for i, value := range plain.Val() {
		if value != nil {
			stored.plain[modelKeys[i]] = fmt.Sprint(value)
		}
	}
	return stored
}

// orderRun plays a written sequence on the first database. Of the model it uses only the time.
type orderRun struct{ *scriptRun }

func newOrderRun(t *testing.T) orderRun { return orderRun{newBed(t).newRun(t, 1)} }

// bidder returns one that ranks behind all before it. The names are places in modelKeys.
func (s orderRun) bidder(kind Kind, names ...int) *bidder {
	b := &bidder{Claim: &Claim{Layout: &Layout{}, Vote: Vote{ID: s.ids.Next(), Kind: kind, TTL: modelMaxTTL, Token: s.model.now}}}
	for _, name := range names {
		b.Keys = append(b.Keys, modelKeys[name])
	}
	b.ticket = Ticket{Time: s.model.now, ID: s.ids.Next(), Kind: kind, Life: modelMaxTTL}
	return b
}

func (s orderRun) bidders(n int, kind Kind, names ...int) (list []*bidder) {
	for range n {
		list = append(list, s.bidder(kind, names...))
	}
	return list
}

// wideBidder returns one for n numbered names from a first on.
func (s orderRun) wideBidder(first, n int) *bidder {
	b := s.bidder(Exclusive)
	for i := range n {
		b.Keys = append(b.Keys, strconv.Itoa(first+i))
	}
	return b
}

// addNames writes the records of n other names, each with a lone vote.
func (s orderRun) addNames(n int, deadline int64) {
	record, fields := fmt.Sprintf("%016d%s", deadline, s.bidder(Exclusive).Vote.Encode()), map[string]string{}
	for i := range n {
		fields[fmt.Sprint("other ", deadline, " ", i)] = record
	}
	require.NoError(s.t, s.dbs[0].HSet(s.t.Context(), Layout{}.Ledger(0), fields).Err())
}

func acquiring(b *bidder) Request { return b.Acquire(b.Vote.Token, &b.ticket) }
func trying(b *bidder) Request    { return b.Acquire(b.Vote.Token, nil) }
func renewing(b *bidder) Request  { return b.Renew(0) }
func leaving(b *bidder) Request   { return b.Release(ReleaseOptions{Drop: &b.ticket}) }

func (s orderRun) run(ops ...Request) (results []Result) {
	s.t.Helper()
	for _, text := range s.send(0, withShortcuts, ops...) {
		results = append(results, parseResult(text))
	}
	return results
}

func (s orderRun) status(request Request) Status { return s.run(request)[0].Status }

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
	return ledgerReader{s.t, s.snapshot(0).ledger}.name(key)
}

// sweepToTheEnd goes on until a pass ends, and returns how many fields went.
func (s orderRun) sweepToTheEnd() (total int) {
	for range 10_000 {
		removed, ended := ParseSweep(s.run(Sweep(0, true))[0].Text)
		if total += removed; ended {
			return total
		}
	}
	s.t.Fatal("the sweep does not end")
	return total
}

// requireSweptClean lets everything expire, and checks that one pass leaves nothing.
func (s orderRun) requireSweptClean() {
	s.model.advance(5 * modelMaxTTL)
	s.sweepToTheEnd()
	for field := range s.snapshot(0).ledger {
		require.Regexp(s.t, lastingField, field)
	}
}
