package redlock_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const notesField = "quorate:v1:lists"

// untilOneNote waits until each master has the note of one list only.
func untilOneNote(t *testing.T, masters ...*testbed.Process) {
	t.Helper()
	for _, m := range masters {
		pollUntil(t, "one note is left", func() bool { return len(strings.Fields(ledgerField(t, m, notesField))) == 1 })
	}
}

// The old client lists A, B, C, and is further from B. The new one lists A, B, D, and is further
// from A. Each has addresses of its own for the masters.
func TestRacesDuringASwapHaveOneWinner(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 4, 2*shortTTL)
	var clients []*redlock.Client
	for i := range 2 {
		links := bedtest.Proxies(t, []*testbed.Process{r.Masters[0], r.Masters[1], r.Masters[2+i]})
		links[1-i].Delay(5 * time.Millisecond)
		clients = append(clients, connected(t, rig.Dial(t, testbed.Addrs(links), r.MaxTTL)))
		untilAllVote(t, clients[i])
	}
	won := 0
	for _, name := range numberedNames("race", 100) {
		var leases [2]*redlock.Lease
		var tries []<-chan error
		for i, c := range clients {
			tries = append(tries, inBackground(func() (err error) {
				leases[i], err = c.TryLock(t.Context(), name)
				return err
			}))
		}
		first, second := <-tries[0], <-tries[1]
		require.False(t, first == nil && second == nil, "two holders of %s", name)
		for _, lease := range leases {
			if lease != nil {
				won++
				mustUnlock(t, lease)
			}
		}
	}
	require.Greater(t, won, 50)
}

func TestMasterIsSwappedByARollingDeploy(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 4, 2*shortTTL)
	a, b, c, d := r.Masters[0], r.Masters[1], r.Masters[2], r.Masters[3]
	old := connected(t, rig.Dial(t, testbed.Addrs([]*testbed.Process{a, b, c}), r.MaxTTL))
	untilAllVote(t, old)
	held := mustLock(t, old, job)

	next, _ := borrowing(t, &rig.Rig{Masters: []*testbed.Process{a, b, d}, MaxTTL: r.MaxTTL}, patient)
	kept, err := next.TryLock(t.Context(), "kept")
	require.NoError(t, err, "the new list locks at once")
	requireHeld(t, next, job)
	requireHeld(t, old, "kept")
	untilAllVote(t, next)
	mustUnlock(t, held)
	require.NoError(t, old.Close())
	killMasters(t, c)

	untilOneNote(t, a, b, d)
	require.NoError(t, kept.Err())
	killMasters(t, a)
	require.Greater(t, nextToken(t, next), held.Token())
}

func TestNoteShowsNoAddressOrPassword(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	onMasters(t, r.Masters, "acl", "setuser", "alice", "on", ">secret", "~*", "&*", "+@all")
	var urls []string
	for _, addr := range r.Addrs() {
		urls = append(urls, "redis://alice:secret@"+addr)
	}
	lockEverywhere(t, rig.Dial(t, urls, r.MaxTTL), job)
	note := ledgerField(t, r.Masters[0], notesField)
	require.Regexp(t, `^3(,([\w-]{7})?\.[\w-]{7}){3}$`, note)

	// Not even a hash depends on them.
	onMasters(t, r.Masters, "hdel", ledgerKey, notesField)
	lockEverywhere(t, r.Client(), "other")
	require.Equal(t, note[len(note)-7:], strings.Split(ledgerField(t, r.Masters[0], notesField), ".")[3])
}

// A Cluster has notes in every slot, and no slot needs a lock of its own to lose the old one.
// The test would starve those beside it, so it does not run in parallel.
func TestClusterIsRemovedFromAList(t *testing.T) {
	if testing.Short() {
		t.Skip("it rewrites every slot of two Clusters")
	}
	const maxTTL = 5 * shortTTL
	first, second := admittedCluster(t, 1, maxTTL), admittedCluster(t, 1, maxTTL)
	urls := []string{clusterURL(first.Nodes...), clusterURL(second.Nodes...)}
	const wholePass = 2 * time.Minute // over 16,384 slots, under the race detector
	untilUnusedSlots := func(c *redlock.Client, what string, hold func(notes string) bool) {
		for _, name := range numberedNames("unused", 10) {
			key := slotted.Ledger(slotted.Shard(name))
			reached := func() bool {
				// A client that is not used sleeps, and tends no notes. Only the attempt matters.
				_ = c.Do(t.Context(), "busy", func(context.Context) error { return nil }, redlock.WaitAtMost(0))
				return hold(first.Nodes[0].Admin().HGet(t.Context(), key, notesField).Val())
			}
			require.Eventually(t, reached, wholePass, 100*time.Millisecond, what)
		}
	}
	// A pass leaves a slot that times out until its first use, so both clients are patient. The new one starts only
	// once the old list is noted, since a slot that the old client has not reached has nothing to lose.
	old := rig.Dial(t, urls, maxTTL, patient)
	untilUnusedSlots(old, "the old list is noted", func(notes string) bool { return strings.HasPrefix(notes, "2,") })
	lease := mustLock(t, old, job)
	next := rig.Dial(t, urls[:1], maxTTL, patient)
	requireHeld(t, next, job)
	mustUnlock(t, lease)
	require.NoError(t, old.Close())
	untilUnusedSlots(next, "only the new note is left", func(notes string) bool { return notes == "1" })
	require.Greater(t, nextToken(t, next), lease.Token())
}
