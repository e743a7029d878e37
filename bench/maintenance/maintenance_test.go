package main

import (
	"bytes"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFlushGivesRedsyncTwoHoldersAndNotQuorate(t *testing.T) {
	for lock, twoHolders := range map[*lockKind]bool{&redsync: true, &quorate: false} {
		t.Run(lock.Name, func(t *testing.T) {
			t.Parallel()
			r, err := measure(t.Context(), flush, *lock, waits{least: time.Second, most: 2 * time.Second})
			require.NoError(t, err)
			assert.Positive(t, r.sent)
			assert.Equal(t, twoHolders, r.twoHolders)
		})
	}
}

func TestRedsyncAndQuorateBothLockInACluster(t *testing.T) {
	for _, lock := range []lockKind{redsync, quorate} {
		t.Run(lock.Name, func(t *testing.T) {
			t.Parallel()
			r, err := measure(t.Context(), inCluster(failOverShard), lock, waits{before: time.Second, least: time.Second, most: time.Second})
			require.NoError(t, err)
			assert.Less(t, r.failed, r.sent)
		})
	}
}

func TestEventThatDoesNotApplyIsShownAsSuch(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, run(t.Context(), []string{"-event", "flush", "-lock", "etcd"}, &out, io.Discard))
	assert.Equal(t, "| Event | etcd |\n|---|---|\n| `flush`: `FLUSHALL` on a lone master | n/a |\n", out.String())
}

func TestListsAsPeopleTypeThem(t *testing.T) {
	s, err := parseFlags([]string{"-event", " Crash, rolling ,crash,", "-lock", "ETCD quorate"}, io.Discard)
	require.NoError(t, err)
	assert.Equal(t, "[crash rolling] [etcd quorate]", fmt.Sprint(s.events, s.locks))
}

func TestBadFlagsNameTheCause(t *testing.T) {
	for want, args := range map[string][]string{
		`-event has no "reboot"; choose from failover`: {"-event", "reboot"},
		"-lock is empty":              {"-lock", " ,"},
		`unexpected argument "crash"`: {"-event", "flush,", "crash"},
		"-parallel is 0":              {"-parallel", "0"},
	} {
		_, err := parseFlags(args, io.Discard)
		assert.ErrorContains(t, err, want)
	}
}
