package redlock_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/redlock"
)

func TestTogetherWaiterBehindAnotherHoldsBackNoName(t *testing.T) {
	t.Parallel()
	for name, clients := range map[string]int{"one client": 1, "three clients": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			all := kindClients(waitNewRig(t, 3, waitLongTTL), clients)
			reader := waitHold(t, all[0], "a", redlock.Shared())
			writer := waitQueue(t, all[1%clients], "a", 1)
			both := waitQueue(t, all[2%clients], "b", 1, redlock.Together("a"), redlock.Shared())
			further := waitQueue(t, all[1%clients], "c", 1, redlock.Together("a", "b"), redlock.Shared())

			waitUnlock(t, waitStart(reader.Context(), all[0], "b").won(t))
			waitUnlock(t, waitStart(reader.Context(), all[0], "c").won(t))
			waitUnlock(t, reader)
			waitInOrder(t, writer, both)
			further.won(t)
		})
	}
}

func TestWaiterBehindBlockedTogetherWaitersIsNotOvertaken(t *testing.T) {
	t.Parallel()
	const blocked = 70
	for name, opt := range map[string]redlock.LockOption{"one name": waitExclusive, "two names": redlock.Together("free")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := waitNewLineRig(t)
			accounts := waitNames("account:", blocked)
			waitHold(t, r.owner, accounts[0], redlock.Together(accounts...))
			holder := waitHold(t, r.owner, "bank")
			for _, account := range accounts {
				waitStart(t.Context(), r.rival, "bank", redlock.Together(account))
			}
			waitForWaiters(t, r.owner, "bank", blocked)
			waiter := waitQueue(t, r.client, "bank", blocked+1, opt)

			r.slowDown()
			waitUnlock(t, holder)
			waitRefused(t, r.owner, "bank")
			waitUnlock(t, waiter.won(t))
			require.NoError(t, tryErr(t, r.owner, "bank"), "the blocked waiters hold nothing back")
		})
	}
}
