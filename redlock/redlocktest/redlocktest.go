// Package redlocktest gives unit tests a real [redlock.Client] on masters that run
// inside the test's process. It needs no Docker and no Redis, and the first lock
// does not wait.
//
//	func TestReport(t *testing.T) {
//		bed := redlocktest.New(t)
//		service := NewService(bed.Client)
//		...
//	}
//
// The masters are miniredis servers on loopback ports, and time is real.
//
// For code that makes its own client, on a real Redis of the test's, see [Prepare].
package redlocktest

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/embedded"
	"github.com/quorate/quorate/redlock"
)

// Masters is how many masters a [Bed] has. Locking works with one of them down,
// and not with two.
const Masters = 3

// patience bounds every wait. It is long so that a busy machine fails no test.
const patience = 30 * time.Second

// TB is the part of [testing.TB] that this package uses.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Bed is one test's masters and clients, which are closed when the test ends. Its
// methods are safe for concurrent use, and fail the test if they cannot do their job.
type Bed struct {
	// Client is for the code under test.
	Client *redlock.Client

	t        TB
	options  []redlock.Option
	masters  []*embedded.Master
	addrs    []string
	settings redlock.Settings

	mu      sync.Mutex
	clients []*redlock.Client
	down    [Masters]bool
}

// New starts masters that can vote at once, and a client with these options. The
// client logs nothing unless it is given a logger.
func New(t TB, opts ...redlock.Option) *Bed {
	t.Helper()
	defaults := []redlock.Option{redlock.WithLogger(slog.New(slog.DiscardHandler)), redlock.WithRoundTimeout(patience)}
	b := &Bed{t: t, options: append(defaults, opts...)}
	for range Masters {
		m, err := embedded.Start()
		b.must(err)
		t.Cleanup(func() { _ = m.Close() }) // always nil
		b.masters, b.addrs = append(b.masters, m), append(b.addrs, m.Addr())
	}
	b.Client = b.dial(nil)
	b.settings = b.Client.Settings()
	for _, m := range b.masters {
		b.must(m.SkipQuarantine(context.Background(), b.settings.Prefix, b.settings.MaxTTL))
	}
	return b
}

// Rival returns another client of the same masters, as another process would have.
// It has the options of [New], and then these, which must not change the prefix.
func (b *Bed) Rival(opts ...redlock.Option) *redlock.Client {
	b.t.Helper()
	return b.dial(opts)
}

// Down takes masters out of reach, by number from 0; with no number, all of them.
// Without a majority, TryLock fails with [redlock.ErrNoQuorum], Lock waits, and a
// lease is lost when its TTL has run out.
func (b *Bed) Down(masters ...int) {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, i := range b.pick(masters) {
		b.masters[i].Stop()
		b.down[i] = true
	}
}

// Up brings masters back with their votes, and so with no quarantine; with no
// number, all of them. It returns once every client can use them.
func (b *Bed) Up(masters ...int) {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, i := range b.pick(masters) {
		b.masters[i].Resume()
		b.down[i] = false
	}
	for _, client := range b.clients {
		b.awaitUp(client)
	}
}

func (b *Bed) dial(opts []redlock.Option) *redlock.Client {
	b.t.Helper()
	client, err := redlock.Dial(context.Background(), b.addrs, slices.Concat(b.options, opts)...)
	b.must(err)
	b.t.Cleanup(func() { _ = client.Close() }) // always nil
	b.mu.Lock()
	defer b.mu.Unlock()
	b.clients = append(b.clients, client)
	return client
}

func (b *Bed) pick(masters []int) []int {
	b.t.Helper()
	for _, i := range masters {
		if i < 0 || i >= Masters {
			b.t.Fatalf("redlocktest: there is no master %d: they are numbered 0 to %d", i, Masters-1)
		}
	}
	if len(masters) == 0 {
		for i := range Masters {
			masters = append(masters, i)
		}
	}
	return masters
}

// awaitUp asks for a client's status until it reaches every master that is up, or is closed.
func (b *Bed) awaitUp(client *redlock.Client) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for done := false; !done; {
		status, err := client.Status(ctx)
		if errors.Is(err, redlock.ErrClosed) {
			return
		}
		b.must(err)
		done = true
		for i, m := range status.Masters {
			done = done && (b.down[i] || m.State != redlock.Failing)
		}
	}
}

func (b *Bed) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("redlocktest: %v", err)
	}
}
