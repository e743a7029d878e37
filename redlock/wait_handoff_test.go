package redlock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
)

func TestWaiterIsServedByAReleaserThatIsDenied(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{"-info", "resetchannels"} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 1, longTTL)
			onMasters(t, r.Masters, "acl", "setuser", "releaser", "on", ">secret", "~*", "&*", "+@all")
			holder := rig.Dial(t, []string{"redis://releaser:secret@" + r.Masters[0].Addr()}, longTTL)
			held := mustLock(t, holder, job)
			call := queueLock(t, r.Client(), job, 1)

			// Without INFO the release is the last script that the holder gets to send.
			onMasters(t, r.Masters, "acl", "setuser", "releaser", rule)
			err := held.Unlock(rig.Context(t))
			if rule != "-info" {
				require.NoError(t, err)
			}
			require.Greater(t, call.won(t).Token(), held.Token())
		})
	}
}

func TestReleaseToAnOfferGoesThroughOnAFullServer(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	held := mustLock(t, r.Client(), job)
	waiter, links := linked(t, r)
	call := queueLock(t, waiter, job, 1)
	eachLink(links, (*testbed.Proxy).HoldRequests) // or an error would make it withdraw its ticket

	onMasters(t, r.Masters, "config", "set", "maxmemory", 1)
	mustUnlock(t, held)
	onMasters(t, r.Masters, "config", "set", "maxmemory", 0)
	eachLink(links, (*testbed.Proxy).Heal)
	require.Greater(t, call.won(t).Token(), held.Token())
}

func TestGettersAskNoMasterAfterAHandOff(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	held := mustLock(t, r.Client(patient), job)
	waiter, links := linked(t, r, patient)
	call := queueLock(t, waiter, job, 1)
	renewal := links[0].HoldRequest(onWire(opRenew))
	defer renewal.Release()
	mustUnlock(t, held)
	lease := call.won(t)

	// A getter that waited for the renewal would return only once the lease had run out.
	until, ttl := lease.Until(), lease.TTL()
	require.NoError(t, lease.Context().Err())
	require.NoError(t, lease.Err())
	require.Greater(t, time.Until(until), ttl/4, "a caller that paces itself by the TTL would give up")
}
