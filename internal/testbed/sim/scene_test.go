package sim_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

const (
	job       = "job"
	ledgerKey = "quorate:v1:{0}"

	// patience bounds every wait that is expected to end.
	patience = 30 * time.Second
	// longTTL outlasts patience, so no wait is ended by an expiry.
	longTTL = time.Minute
	// moment is time for a few round trips on healthy links.
	moment = 10 * time.Millisecond
	// shortestPoll is the soonest that a waiter's timer makes it ask again.
	shortestPoll = 100 * time.Millisecond
)

// exclusive is an option that changes nothing.
var exclusive = redlock.Together()

// scene is a world for a scripted test. Its masters can vote at once.
type scene struct {
	*sim.World
	t       *testing.T
	clients int // made so far
}

func runScene(t *testing.T, masters int, maxTTL time.Duration, script func(*testing.T, *scene)) {
	t.Helper()
	runSceneIn(t, sim.Config{Masters: masters, MaxTTL: maxTTL}, script)
}

func runSceneIn(t *testing.T, config sim.Config, script func(*testing.T, *scene)) {
	t.Helper()
	sim.Run(t, config, func(t *testing.T, w *sim.World) {
		w.SkipQuarantines()
		script(t, &scene{World: w, t: t})
	})
}

// client returns a new client that a majority votes for.
func (s *scene) client(opts ...redlock.Option) *sim.Client {
	s.t.Helper()
	s.clients++
	c := s.NewClient(fmt.Sprint("client", s.clients), opts...)
	require.NoError(s.t, c.Ready(s.context()))
	return c
}

func (s *scene) server(index int) *sim.Server { return s.Masters()[index].Server() }

// context returns one that ends after patience.
func (s *scene) context() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	s.t.Cleanup(cancel)
	return ctx
}

// lock takes a lock, and returns once every healthy master has had the request.
func (s *scene) lock(c *sim.Client, name string, opts ...redlock.LockOption) *redlock.Lease {
	s.t.Helper()
	lease := s.start(c, name, opts...).won()
	time.Sleep(moment)
	return lease
}

func (s *scene) unlock(leases ...*redlock.Lease) {
	s.t.Helper()
	for _, lease := range leases {
		require.NoError(s.t, lease.Unlock(s.context()))
	}
}

// try returns the error of a TryLock. A lease that it wins is kept.
func (s *scene) try(c *sim.Client, name string, opts ...redlock.LockOption) error {
	_, err := c.TryLock(s.context(), name, opts...)
	return err
}

// lockCall is a Lock that runs in the background.
type lockCall struct {
	t      *testing.T
	cancel context.CancelFunc
	done   chan struct{} // closed once the rest is set
	lease  *redlock.Lease
	err    error
	ended  time.Time
}

func (s *scene) start(c *sim.Client, name string, opts ...redlock.LockOption) *lockCall {
	return s.startUnder(s.t.Context(), c, name, opts...)
}

func (s *scene) startUnder(ctx context.Context, c *sim.Client, name string, opts ...redlock.LockOption) *lockCall {
	ctx, cancel := context.WithTimeout(ctx, patience)
	call := &lockCall{t: s.t, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(call.done)
		defer cancel()
		call.lease, call.err = c.Lock(ctx, name, opts...)
		call.ended = time.Now()
	}()
	return call
}

// queue starts a Lock, and checks that it becomes the nth waiter that c can see.
func (s *scene) queue(c *sim.Client, name string, nth int, opts ...redlock.LockOption) *lockCall {
	s.t.Helper()
	call := s.start(c, name, opts...)
	s.requireWaiters(c, name, nth)
	return call
}

// requireWaiters checks that, after a moment, c sees n waiters and the masters that answer agree.
func (s *scene) requireWaiters(c *sim.Client, name string, n int) {
	s.t.Helper()
	time.Sleep(moment)
	info, err := c.Inspect(s.context(), name)
	require.NoError(s.t, err)
	require.Equal(s.t, n, info.Waiters)
	views := map[[2]int]bool{}
	for _, view := range info.Masters {
		if view.Err == nil {
			views[[2]int{view.Votes, view.Waiters}] = true
		}
	}
	require.Len(s.t, views, 1, "the masters differ in their votes or waiters")
}

// wait returns the call's error, once it has returned.
func (call *lockCall) wait() error {
	<-call.done
	return call.err
}

func (call *lockCall) giveUp() error {
	call.cancel()
	return call.wait()
}

func (call *lockCall) won() *redlock.Lease {
	call.t.Helper()
	require.NoError(call.t, call.wait())
	return call.lease
}

func (call *lockCall) returned() bool {
	select {
	case <-call.done:
		return true
	default:
		return false
	}
}

// requireServedInOrder unlocks each call's lease in turn, and fails if one overtakes.
func (s *scene) requireServedInOrder(calls ...*lockCall) {
	s.t.Helper()
	var token int64
	for i, call := range calls {
		<-call.done
		for j, later := range calls[i+1:] {
			require.False(s.t, later.returned(), "waiter %d overtook waiter %d", i+1+j, i)
		}
		lease := call.won()
		require.Greater(s.t, lease.Token(), token)
		token = lease.Token()
		s.unlock(lease)
	}
}

// slowDown makes each packet of a client take as long as a waiter's shortest pause.
func slowDown(c *sim.Client) {
	for _, link := range c.Links() {
		link.Delay(shortestPoll)
	}
}

// timesRun counts a server's recorded commands in which some word has this prefix.
func timesRun(server *sim.Server, prefix string) (times int) {
	for _, command := range server.Recorded() {
		if slices.ContainsFunc(command, func(word string) bool { return strings.HasPrefix(word, prefix) }) {
			times++
		}
	}
	return times
}
