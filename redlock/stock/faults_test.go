package stock_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/stock"
)

// onWire is how a verb of the script appears in a request.
func onWire(verb string) string { return "\r\n" + verb + "\r\n" }

func (s *shop) await(event <-chan struct{}) {
	s.t.Helper()
	select {
	case <-event:
	case <-s.ctx.Done():
		require.FailNow(s.t, "it never happened")
	}
}

func TestLostRepliesChangeNothingTwice(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 10)
	link := bedtest.Proxy(t, s.store.Addr())
	seller := s.through(s.masters.Client(), link.Addr())
	var traps []*testbed.Trap
	for _, verb := range []string{"restock", "claim", "take", "giveback"} {
		traps = append(traps, link.DropReplyTo(onWire(verb)))
	}

	require.NoError(t, seller.Restock(s.ctx, "second", 10))
	require.Equal(t, stock.Receipt{Left: 17}, s.mustTake(seller, "order", 3), "a re-sent script is no repeated order")
	require.NoError(t, seller.GiveBack(s.ctx, "order"))
	s.requireLeft(20)
	traps = append(traps, link.DropReplyTo(onWire("take")))
	require.Equal(t, stock.Receipt{Left: 17}, s.sell(seller, newDatabase(20), "with a work", 3))
	for _, trap := range traps {
		s.await(trap.Sprung())
	}
}

func TestALateWriteCannotTakeTheNextHoldersItem(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1, 1)
	locks, masterLinks := s.masters.Proxied(redlock.WithTTL(2 * time.Second))
	link := bedtest.Proxy(t, s.store.Addr())
	late, trap := s.begin(s.through(locks, link.Addr()), "late", 1), link.HoldRequest(onWire("take"))
	close(late.proceed)
	s.await(trap.Sprung())
	for _, masterLink := range masterLinks {
		masterLink.Cut()
	}

	next := s.begin(s.Stock, "next", 1)
	trap.Release()
	require.ErrorIs(t, <-late.done, redlock.ErrLost)
	s.requireLeft(1)
	require.NoError(t, next.finish())
	s.requireLeft(0)
}

func TestALeaseLostDuringTheWorkTakesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1, 1)
	locks := s.masters.Client(redlock.WithTTL(2 * time.Second))
	p := s.begin(s.through(locks, s.store.Addr()), "order", 1)
	_, err := locks.Revoke(s.ctx, p.lease.Name())
	require.NoError(t, err)
	s.await(p.lease.Context().Done())
	require.ErrorIs(t, p.finish(), redlock.ErrLost)
	require.Equal(t, stock.Receipt{}, s.mustTake(s.Stock, "order", 1))
}

func TestGiveBackStopsATakeThatIsUnderWay(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1, 1)
	p := s.begin(s.Stock, "order", 1)
	require.ErrorIs(t, s.GiveBack(s.ctx, "order"), stock.ErrNoOrder)
	require.ErrorIs(t, p.finish(), stock.ErrGivenBack)
	s.requireLeft(1)
}

const mastersEnv, storeEnv, ordersEnv = "STOCK_TEST_MASTERS", "STOCK_TEST_STORE", "STOCK_TEST_ORDERS"

// spawn starts a process that orders 7 items under each id, from 4 segments.
func (s *shop) spawn(storeAddr string, orders ...string) *testbed.Child {
	cmd := exec.Command(os.Args[0], "-test.run=^TestAKilledProcessLosesNoStock$")
	cmd.Env = append(os.Environ(), storeEnv+"="+storeAddr, ordersEnv+"="+strings.Join(orders, ","),
		mastersEnv+"="+strings.Join(s.masters.Addrs(), ","))
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	child, err := testbed.Spawn(cmd)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { require.NoError(s.t, child.Kill()) })
	return child
}

func orderAsAChild(t *testing.T) {
	locks := rig.Dial(t, strings.Split(os.Getenv(mastersEnv), ","), maxTTL, redlock.WithTTL(time.Second))
	ctx, item := rig.Context(t), open(t, locks, os.Getenv(storeEnv), 4)
	for order := range strings.SplitSeq(os.Getenv(ordersEnv), ",") {
		require.NoError(t, testbed.Await(ctx, func() error { // so short a lease may be lost under load
			_, err := item.Take(ctx, order, 7, func(context.Context) error { return nil })
			return err
		}))
	}
	<-ctx.Done() // it is there to be killed
}

func (s *shop) awaitLeft(want int64) {
	s.t.Helper()
	require.NoError(s.t, testbed.Await(s.ctx, func() error {
		if left, err := s.Count(s.ctx); err != nil || left != want {
			return errors.Join(fmt.Errorf("%d are left, not %d", left, want), err)
		}
		return nil
	}))
}

func TestAKilledProcessLosesNoStock(t *testing.T) {
	if os.Getenv(storeEnv) != "" {
		orderAsAChild(t)
		return
	}
	t.Parallel()
	for name, c := range map[string]struct {
		verb string
		arm  func(*testbed.Proxy, string) *testbed.Trap
		left int64
	}{
		"before the claim": {"claim", (*testbed.Proxy).HoldRequest, 12},
		"before the take":  {"take", (*testbed.Proxy).HoldRequest, 12},
		"after the take":   {"take", (*testbed.Proxy).HoldReplyTo, 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, 4, 12) // the order spans three segments
			link := bedtest.Proxy(t, s.store.Addr())
			trap := c.arm(link, onWire(c.verb))
			child := s.spawn(link.Addr(), "order")
			s.await(trap.Sprung())
			s.awaitLeft(c.left)
			require.NoError(t, child.Kill())

			require.Equal(t, stock.Receipt{Repeat: c.left == 5, Left: 5}, s.mustTake(s.Stock, "order", 7))
			trap.Release()
			require.Zero(t, s.mustTake(s.Stock, "rest", 5).Left)
		})
	}
}

func TestProcessesRacingOverTheSameOrdersTakeEachOnce(t *testing.T) {
	t.Parallel()
	const count = 30
	s := newShop(t, 4, 1000)
	var orders []string
	for i := range count {
		orders = append(orders, fmt.Sprint(i))
	}
	children := []*testbed.Child{s.spawn(s.store.Addr(), append(orders, "a")...), s.spawn(s.store.Addr(), append(orders, "b")...)}
	require.NoError(t, testbed.Await(s.ctx, func() error {
		if s.store.Admin().Exists(s.ctx, "stock:v1:{item}:order:a", "stock:v1:{item}:order:b").Val() < 2 {
			return errors.New("they have not finished")
		}
		return nil
	}))
	require.NoError(t, errors.Join(children[0].Kill(), children[1].Kill()))
	s.requireLeft(1000 - 7*(count+2))

	var group errgroup.Group
	for _, order := range append(orders, orders...) {
		group.Go(func() error { return s.GiveBack(s.ctx, order) })
	}
	require.NoError(t, group.Wait())
	s.requireLeft(1000 - 7*2)
}

func TestAnACLThatStopsTheRecordChangesNoCount(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1, 100)
	s.mustTake(s.Stock, "old", 10)
	require.NoError(t, s.store.Admin().Do(s.ctx, "acl", "setuser", "default", "-zadd").Err())
	for _, err := range []error{s.Restock(s.ctx, "second", 100), s.takeErr("new", 5), s.GiveBack(s.ctx, "old")} {
		require.Error(t, err)
	}
	s.requireLeft(90)
	require.NoError(t, s.store.Admin().Do(s.ctx, "acl", "setuser", "default", "+zadd").Err())
	require.Equal(t, stock.Receipt{Left: 85}, s.mustTake(s.Stock, "new", 5))
}

func TestAnACLThatStopsTheIndexLeavesAnOldRecordItsExpiry(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1, 100)
	s.released("take", "old", 10)
	require.NoError(t, s.store.Admin().Do(s.ctx, "acl", "setuser", "default", "-zadd").Err())
	require.Error(t, s.takeErr("old", 10))
	require.Positive(t, s.store.Admin().PTTL(s.ctx, countsKey+":order:old").Val())
}
