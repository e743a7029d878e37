//go:build unix

package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
)

func TestCommandsSayWhyAMasterIsInQuarantine(t *testing.T) {
	t.Parallel()
	stdout, _ := newCLI(t, rig.Fresh(t, 1, time.Second).Addrs()...).exits(69, "doctor")
	assert.Contains(t, stdout, "a first start")

	r := rig.New(t, 1, time.Second)
	require.NoError(t, testbed.Snapshot(t.Context(), r.Masters[0]))
	require.NoError(t, r.Masters[0].Restart(testbed.FromSnapshot))
	c := newCLI(t, r.Addrs()...).with(maxTTLVar + "=1s")
	stdout, _ = c.exits(69, "doctor")
	assert.Contains(t, stdout, "it has restarted")
	_, stderr := c.exits(0, "run", "job", "true")
	assert.Contains(t, stderr, "it has restarted")
}
