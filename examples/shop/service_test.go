package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/fence"
	"github.com/quorate/quorate/redlock/once"
)

// instance is one copy of the shop, which serves on a port of its own.
type instance struct {
	addr   string
	signal func()
	wait   func() error // for run to return
}

// start returns once the copy listens.
func start(t *testing.T, c config) *instance {
	port, err := testbed.ReservePort()
	require.NoError(t, err)
	c.listen = port.Addr()
	ctx, signal := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, c) }()
	in := &instance{c.listen, signal, sync.OnceValue(func() error { return <-ended })}
	t.Cleanup(func() {
		assert.NoError(t, in.stop())
		assert.NoError(t, port.Close())
	})
	eventually(t, "it listens", in.listens)
	return in
}

func (in *instance) stop() error {
	in.signal()
	return in.wait()
}

func (in *instance) listens() bool {
	conn, err := net.Dial("tcp", in.addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// ask returns the status 0 if there is no answer.
func (in *instance) ask(method, path string) (status int, body string) {
	request, _ := http.NewRequest(method, "http://"+in.addr+path, nil)
	request.Close = true // a server that shuts down waits 5 s for a spare connection that was never used
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (in *instance) isReady() bool {
	status, _ := in.ask(http.MethodGet, "/ready")
	return status == http.StatusOK
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, rig.Patience, 5*time.Millisecond, what)
}

func configFor(masters *rig.Rig, store *testbed.Process) config {
	return config{masters: masters.Addrs(), store: "redis://" + store.Addr(), maxTTL: masters.MaxTTL, mailEvery: 24 * time.Hour}
}

func TestANewShopListensAtOnceAndIsNotReadyDuringTheQuarantine(t *testing.T) {
	t.Parallel()
	in := start(t, configFor(rig.Fresh(t, 1, time.Hour), bedtest.Master(t)))
	status, _ := in.ask(http.MethodGet, "/ready")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	eventually(t, "the metrics show the master's state", func() bool {
		_, metrics := in.ask(http.MethodGet, "/metrics")
		return strings.Contains(metrics, `"quarantined"`)
	})
}

func TestShutdownAnswersTheOrderUnderWay(t *testing.T) {
	masters, store := startServers(t)
	ctx, rival := rig.Context(t), masters.Client()
	require.NoError(t, fence.Set(ctx, store.Admin(), "stock:lamp", 1, "1"))
	lease, err := rival.Lock(ctx, "lock:lamp")
	require.NoError(t, err)

	in := start(t, configFor(masters, store))
	var ordering sync.WaitGroup
	defer ordering.Wait()
	ordering.Go(func() {
		status, body := in.ask(http.MethodPost, "/buy/lamp")
		assert.Equal(t, http.StatusOK, status, body)
	})
	eventually(t, "the order waits", func() bool {
		info, err := rival.Inspect(ctx, "lock:lamp")
		return err == nil && info.Waiters > 0
	})
	in.signal()
	eventually(t, "it has stopped listening", func() bool { return !in.listens() })
	require.NoError(t, lease.Unlock(ctx))
}

func TestShutdownLetsTheJobFinish(t *testing.T) {
	masters, store := startServers(t)
	ctx, rival, slowStore := rig.Context(t), masters.Client(), bedtest.Proxy(t, store.Addr())
	require.NoError(t, store.Admin().SAdd(ctx, "subscribers", "ann", "bob").Err())
	trap := slowStore.HoldReplyTo("smembers")
	c := configFor(masters, store)
	c.store = "redis://" + slowStore.Addr()
	isLed := func() bool {
		info, err := rival.Inspect(ctx, "leader")
		return err != nil || info.Held()
	}

	in := start(t, c)
	<-trap.Sprung()
	eventually(t, "it leads", isLed)
	in.signal()
	eventually(t, "it has stepped down", func() bool { return !isLed() })
	trap.Release()
	require.NoError(t, in.wait())
	assert.EqualValues(t, 2, store.Admin().LLen(ctx, "outbox").Val())
}

// balancer sends one order after another to its copies in turn, and counts the answers.
type balancer struct {
	mu       sync.Mutex // held during an order, so a copy that is replaced gets no further one
	copies   []*instance
	statuses map[int]int
}

func (b *balancer) sendOrders(ctx context.Context) {
	for turn := 0; ctx.Err() == nil; turn++ {
		b.mu.Lock()
		status, _ := b.copies[turn%len(b.copies)].ask(http.MethodPost, "/buy/lamp")
		b.statuses[status]++
		b.mu.Unlock()
		time.Sleep(5 * time.Millisecond)
	}
}

func (b *balancer) replace(index int, next *instance) (old *instance) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old, b.copies[index] = b.copies[index], next
	return old
}

func (b *balancer) answers() map[int]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.statuses)
}

// awaitService waits until orders are taken, and one of the present copies leads.
func (b *balancer) awaitService(t *testing.T, store *redis.Client) {
	t.Helper()
	ctx, sold := rig.Context(t), b.answers()[http.StatusOK]
	require.NoError(t, store.HDel(ctx, "prices", "value").Err())
	eventually(t, "orders are taken", func() bool { return b.answers()[http.StatusOK] >= sold+2*len(b.copies) })
	eventually(t, "a copy leads", func() bool {
		prices := store.HGet(ctx, "prices", "value").Val()
		return slices.ContainsFunc(b.copies, func(in *instance) bool { return prices == "from "+in.addr })
	})
}

// awaitNewsletters waits until that of each period from since to the next has been sent. It returns
// how many were sent again.
func awaitNewsletters(t *testing.T, store *redis.Client, since time.Time, period time.Duration) (repeats int) {
	t.Helper()
	outbox := func() []string { return store.LRange(t.Context(), "outbox", 0, -1).Val() }
	for due, last := since.Truncate(period), time.Now().Add(period); due.Before(last); due = due.Add(period) {
		mail := once.Key("mail", due, period, 0) + " to ann"
		eventually(t, mail, func() bool { return slices.Contains(outbox(), mail) })
	}
	mails := outbox()
	return len(mails) - len(slices.Compact(slices.Sorted(slices.Values(mails))))
}

func TestThreeCopiesGoThroughADeployAndAFailover(t *testing.T) {
	t.Parallel()
	const stock, period, maxTTL = 100_000, 250 * time.Millisecond, 2 * time.Second
	group, store := bedtest.SentinelGroup(t, 1), bedtest.Master(t)
	primary, rdb := group.Servers[0], store.Admin()
	rig.Admit(t, "", maxTTL, primary)
	require.NoError(t, rdb.SAdd(t.Context(), "subscribers", "ann").Err())
	url := fmt.Sprintf("redis+sentinel://%s?master_name=%s", strings.Join(testbed.FrontAddrs(group.Sentinels), ","), testbed.SentinelMasterName)
	startCopy := func() *instance {
		in := start(t, config{masters: []string{url}, store: "redis://" + store.Addr(), maxTTL: maxTTL, mailEvery: period})
		eventually(t, "it is ready", in.isReady)
		return in
	}

	b := &balancer{copies: []*instance{startCopy(), startCopy(), startCopy()}, statuses: map[int]int{}}
	opened := time.Now()
	status, body := b.copies[0].ask(http.MethodPut, fmt.Sprint("/stock/lamp?count=", stock))
	require.Equal(t, http.StatusOK, status, body)
	ordering, stopOrders := context.WithCancel(t.Context())
	var orders sync.WaitGroup
	defer orders.Wait()
	defer stopOrders()
	orders.Go(func() { b.sendOrders(ordering) })

	// The deploy replaces one copy after another, and nobody may notice.
	for i := range b.copies {
		old := b.replace(i, startCopy())
		awaitNewsletters(t, rdb, opened, period)
		require.NoError(t, old.stop())
	}
	b.awaitService(t, rdb)
	require.Equal(t, []int{http.StatusOK}, slices.Collect(maps.Keys(b.answers())))
	require.Zero(t, awaitNewsletters(t, rdb, opened, period))

	// The crash refuses orders and delays newsletters. The job that it interrupts may run again.
	require.NoError(t, primary.Kill())
	_, err := group.AwaitFailover(rig.Context(t), primary)
	require.NoError(t, err)
	assert.True(t, b.copies[0].isReady())
	b.awaitService(t, rdb)
	require.LessOrEqual(t, awaitNewsletters(t, rdb, opened, period), 1)

	stopOrders()
	orders.Wait()
	answers := b.answers()
	left, err := strconv.Atoi(rdb.HGet(t.Context(), "stock:lamp", "value").Val())
	require.NoError(t, err)
	assert.Zero(t, answers[0], "an order had no answer")
	assert.GreaterOrEqual(t, stock-left, answers[http.StatusOK])
	assert.LessOrEqual(t, stock-left, answers[http.StatusOK]+answers[http.StatusInternalServerError])
	_, metrics := b.copies[0].ask(http.MethodGet, "/metrics")
	assert.Contains(t, metrics, "redlock.wait.duration")
	t.Logf("answers: %v; newsletters: %d", answers, rdb.LLen(t.Context(), "outbox").Val())
}
