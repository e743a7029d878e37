package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
)

// waitLineRig has a client whose waiters form a line, and a rival. Once the client
// is slow, the rival has time to use any gap between two of the line's tickets.
type waitLineRig struct {
	waitRig
	client, rival, owner *redlock.Client
	link                 *testbed.Proxy
}

func waitNewLineRig(t *testing.T) waitLineRig {
	r := waitNewRig(t, 1, waitLongTTL)
	client, links := r.Proxied()
	return waitLineRig{r, client, r.Client(), r.Client(), links[0]}
}

func (r waitLineRig) slowDown() { r.link.Delay(waitShortestPoll) }

// line starts a waiter of the client for each option, in order.
func (r waitLineRig) line(t *testing.T, opts ...redlock.LockOption) (calls []*waitCall) {
	t.Helper()
	for i, opt := range opts {
		calls = append(calls, waitQueue(t, r.client, "job", i+1, opt))
	}
	return calls
}

// waitExclusive is an option that changes nothing.
var waitExclusive = redlock.Together()

func TestLineKeepsItsWriterAheadOfALaterReader(t *testing.T) {
	t.Parallel()
	read := redlock.Shared()
	for name, ahead := range map[string][]redlock.LockOption{
		"behind a reader":              {read},
		"behind three readers":         {read, read, read},
		"behind a writer and a reader": {waitExclusive, read},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := waitNewLineRig(t)
			holder := waitHold(t, r.owner, "job")
			calls := r.line(t, append(ahead, waitExclusive)...)
			last := waitQueue(t, r.rival, "job", 2, read)
			r.slowDown()
			waitUnlock(t, holder)
			for _, call := range calls[:len(ahead)] {
				lease := call.won(t)
				require.False(t, last.returned(), "the later reader went first")
				waitUnlock(t, lease)
			}
			waitInOrder(t, calls[len(ahead)], last)
		})
	}
}

// The front is not due to ask again so soon, so it must be told of the writer.
func TestLineShowsAWriterToTheMastersAtOnce(t *testing.T) {
	t.Parallel()
	r := waitNewLineRig(t)
	waitMostly(t, "the ticket changes before the front's timer fires", func() bool {
		holder := waitHold(t, r.owner, "job")
		began := time.Now()
		reader := waitStart(t.Context(), r.client, "job", redlock.Shared())
		waitForWaiters(t, r.owner, "job", 1)
		writer := waitStart(t.Context(), r.client, "job")
		waitUntil(t, "the ticket stands for the writer too", func() bool { return waitHasLeadingTicket(t, r.Masters[0]) })
		early := time.Since(began) < waitShortestPoll
		waitUnlock(t, holder)
		waitInOrder(t, reader, writer)
		return early
	})
}

func waitHasLeadingTicket(t *testing.T, m *testbed.Process) bool {
	for _, value := range wholeLedger(t, m) {
		if value[len(value)-1] == '!' {
			return true
		}
	}
	return false
}

func TestLineKeepsItsPermitsAheadOfALaterOne(t *testing.T) {
	t.Parallel()
	r := waitNewLineRig(t)
	three := redlock.Permits(3)
	holder := waitHold(t, r.owner, "job")
	calls := r.line(t, three, three, three)
	last := waitQueue(t, r.rival, "job", 2, three)
	r.slowDown()
	waitUnlock(t, holder)
	waitUntil(t, "three have a permit", func() bool {
		require.False(t, last.returned(), "the later waiter took a permit")
		return calls[2].returned()
	})
	waitUnlock(t, calls[0].won(t))
	last.won(t)
}

func TestLineKeepsItsPlaceWhenAReaderComesAndGoes(t *testing.T) {
	t.Parallel()
	r := waitNewLineRig(t)
	holder := waitHold(t, r.owner, "job")
	first := inBackground(func() error {
		return r.client.Do(t.Context(), "job", func(context.Context) error { return nil }, redlock.Shared())
	})
	waitForWaiters(t, r.client, "job", 1)
	second := waitQueue(t, r.client, "job", 2, redlock.Shared())
	last := waitQueue(t, r.rival, "job", 2)
	r.slowDown()
	waitUnlock(t, holder)
	waitInOrder(t, second, last)
	require.NoError(t, receiveFrom(t, first))
}

func TestLineKeepsItsPlaceWhenItsFrontGivesUp(t *testing.T) {
	t.Parallel()
	for name, together := range map[string]redlock.LockOption{"one name": waitExclusive, "two names": redlock.Together("other")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := waitNewLineRig(t)
			holder := waitHold(t, r.owner, "job")
			front := waitQueue(t, r.client, "job", 1, together)
			second := waitStart(t.Context(), r.client, "job", together)
			time.Sleep(2 * waitClockError) // Inspect does not count those in the line for two names
			last := waitQueue(t, r.rival, "job", 2)

			// The name is free, and the front gives up before it can ask.
			r.link.HoldRequests()
			front.cancel()
			<-front.done
			waitUnlock(t, holder)
			r.slowDown()
			r.link.Release()
			waitInOrder(t, second, last)
		})
	}
}

func TestLineKeepsItsPlaceWhenItsFrontFails(t *testing.T) {
	t.Parallel()
	r := waitNewLineRig(t)
	holder := waitHold(t, r.owner, "job")
	early := waitQueue(t, r.Client(), "job", 1, redlock.Permits(2))
	front := waitQueue(t, r.client, "job", 2, redlock.Permits(5))
	second := waitQueue(t, r.client, "job", 3)
	last := waitQueue(t, r.rival, "job", 3)
	r.slowDown()
	waitUnlock(t, holder)
	<-front.done
	require.ErrorIs(t, front.err, redlock.ErrConfig)
	waitUnlock(t, early.won(t))
	waitInOrder(t, second, last)
}

func TestLineOfReadersHoldsBackNoReader(t *testing.T) {
	t.Parallel()
	r := waitNewLineRig(t)
	holder := waitHold(t, r.owner, "job")
	r.line(t, redlock.Shared(), redlock.Shared())
	r.link.HoldRequests()
	defer r.link.Release()
	waitUnlock(t, holder)
	require.NoError(t, tryErr(t, r.rival, "job", redlock.Shared()))
}
