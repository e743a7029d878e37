package safety

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
)

// primaryOf returns the roll of a primary that has passed one before, with all its replicas.
func primaryOf(size int) Roll {
	server := &Identity{RunID: "primary", Uptime: time.Minute, Replicas: size - 1, Attachments: int64(size - 1)}
	now := time.Hour.Microseconds()
	return Roll{Server: server, Group: ledger.Group{Size: size, Marker: "primary", Attachments: server.Attachments}, Now: now, LastCalled: now}
}

// heirOf returns the roll of that primary's replica, just after its promotion.
func heirOf(size int) Roll {
	r := primaryOf(size)
	r.Server = &Identity{RunID: "heir", Former: "history", Promoted: true, Uptime: time.Minute}
	return r
}

func TestARollCallNeedsAMajorityOfTheGroup(t *testing.T) {
	t.Parallel()
	for size, needed := range map[int]int{2: 1, 3: 1, 4: 2, 5: 2} {
		_, event, err := primaryOf(size).Judge(needed)
		require.NoError(t, err, size)
		require.Equal(t, ledger.RollPassed, event, size)

		_, _, err = primaryOf(size).Judge(needed - 1)
		require.Equal(t, faults.CauseReplicas, faults.CauseOf(err), size)
	}
}

func TestTheSizeGrowsAndNeverShrinksByItself(t *testing.T) {
	t.Parallel()
	for answers, size := range map[int]int{1: 3, 2: 3, 3: 4} {
		group, _, err := primaryOf(3).Judge(answers)
		require.NoError(t, err)
		require.Equal(t, size, group.Size, "with %d answers", answers)
	}
}

func TestOnlyTheHeirOfAPairGoesOnAlone(t *testing.T) {
	t.Parallel()
	r := heirOf(2)
	group, event, err := r.Judge(0)
	require.NoError(t, err)
	require.Equal(t, ledger.RollFirst, event)

	r.Group = group
	_, _, err = r.Judge(0)
	require.NoError(t, err, "it stays alone")

	r.Group, _, err = r.Judge(1)
	require.NoError(t, err)
	_, _, err = r.Judge(0)
	require.Error(t, err, "a replica has answered since")

	for name, change := range map[string]func(*Roll){
		"of a group of three":        func(r *Roll) { r.Group.Size = 3 },
		"restarted from a disk":      func(r *Roll) { r.Server.Promoted = false },
		"started after the record":   func(r *Roll) { r.LastCalled = r.Now - r.Server.Uptime.Microseconds() },
		"demoted and promoted again": func(r *Roll) { r.Group.Marker = "heir:earlier" },
		"of one that goes on alone":  func(r *Roll) { r.Group.Alone = true },
	} {
		r := heirOf(2)
		change(&r)
		_, _, err := r.Judge(0)
		require.Error(t, err, name)
	}
}

func TestARollCallThatRestsOnReturnedReplicasIsABreak(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		attached int64
		answers  int
		event    ledger.RollEvent
	}{
		"one has stayed":               {1, 2, ledger.RollPassed},
		"both have returned":           {2, 2, ledger.RollBreak},
		"the one answer may be new":    {1, 1, ledger.RollBreak},
		"the counters have been reset": {-1, 2, ledger.RollBreak},
	} {
		r := primaryOf(3)
		r.Server.Attachments += c.attached
		_, event, err := r.Judge(c.answers)
		require.NoError(t, err, name)
		require.Equal(t, c.event, event, name)
	}
}

func TestAClientPutsBackWhatAServerHasForgotten(t *testing.T) {
	t.Parallel()
	remembered := ledger.Group{Size: 3, Lag: time.Minute}
	require.Equal(t, remembered, Recall(ledger.Group{}, remembered))

	lowered := Lower(remembered, 2, 0)
	require.Equal(t, ledger.Group{Size: 2, Edition: 1}, Recall(lowered, remembered), "an operator's word stands")
	require.Equal(t, lowered, Lower(lowered, 5, time.Hour), "an operator cannot raise it")
}

func TestAnHeirThatBroughtReplicasIsNoticed(t *testing.T) {
	t.Parallel()
	for attachments, brought := range map[int64]bool{2: false, 4: true} {
		r := heirOf(3)
		r.Server.Replicas, r.Server.Attachments = 2, attachments
		require.Equal(t, brought, r.LookUp(time.Now()).BroughtReplicas)
	}
}
