package redlock_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
)

// How an operation on one name begins on the wire. Upper case takes no shortcut.
const (
	opAcquire     = "a001"
	opRenew       = "n001"
	opRelease     = "r001"
	opFullRelease = "R001"
	opRaise       = "T001"
	opStamp       = "Q000"
	opAdmit       = "E000"
)

// onWire returns the text that springs a trap on an operation.
func onWire(op string) string { return "\r\n" + op }

func killMasters(t *testing.T, masters ...*testbed.Process) {
	t.Helper()
	for _, m := range masters {
		require.NoError(t, m.Kill())
	}
}

// onMasters runs a command on each master.
func onMasters(t *testing.T, masters []*testbed.Process, command ...any) {
	t.Helper()
	for _, m := range masters {
		require.NoError(t, m.Admin().Do(t.Context(), command...).Err())
	}
}

// ledgerField returns a field of a master's ledger, or "" if it is absent.
func ledgerField(t *testing.T, m *testbed.Process, field string) string {
	t.Helper()
	value, err := m.Admin().HGet(t.Context(), ledgerKey, field).Result()
	if !errors.Is(err, redis.Nil) {
		require.NoError(t, err)
	}
	return value
}

func storedQuarantine(t *testing.T, m *testbed.Process) string {
	t.Helper()
	return ledgerField(t, m, "quorate:v1:quarantine")
}

func hasKey(t *testing.T, m *testbed.Process, key string) bool {
	t.Helper()
	n, err := m.Admin().Exists(t.Context(), key).Result()
	require.NoError(t, err)
	return n == 1
}

// infoNumber returns the number that a field of INFO begins with, or 0 if it is absent.
func infoNumber(t *testing.T, node testbed.Node, section, field string) int {
	t.Helper()
	text, err := testbed.Info(t.Context(), node, section, field)
	require.NoError(t, err)
	if text == "" {
		return 0
	}
	text, _, _ = strings.Cut(strings.TrimPrefix(text, "calls="), ",")
	n, err := strconv.Atoi(text)
	require.NoError(t, err)
	return n
}

func channelsOf(t *testing.T, node testbed.Node) []string {
	t.Helper()
	channels, err := node.Admin().PubSubChannels(t.Context(), "*").Result()
	require.NoError(t, err)
	return channels
}

// timesRun returns how often a recording master has run an operation.
func timesRun(t *testing.T, m *testbed.Process, op string) (times int) {
	t.Helper()
	entries, err := m.Admin().SlowLogGet(t.Context(), -1).Result()
	require.NoError(t, err)
	for _, entry := range entries {
		if slices.ContainsFunc(entry.Args, func(arg string) bool { return strings.HasPrefix(arg, op) }) {
			times++
		}
	}
	return times
}

// deliverLate lets a trapped operation through, and waits until the master has run it.
func deliverLate(t *testing.T, trap *testbed.Trap, m *testbed.Process, op string) {
	t.Helper()
	before := timesRun(t, m, op)
	trap.Release()
	pollUntil(t, "the straggler has run", func() bool { return timesRun(t, m, op) > before })
}
