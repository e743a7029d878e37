//go:build unix

package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

func TestBestEffortOnANewServerThatWithholdsINFO(t *testing.T) {
	t.Parallel()
	m := bedtest.Master(t, testbed.WithArgs("--rename-command", "INFO", "", "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru"))
	strict := newCLI(t, m.Addr())
	c := strict.with(bestEffortVar + "= Yes ")
	for _, p := range []*process{strict.start("run", "job", "true"), c.start("run", "--best-effort=false", "job", "true")} {
		_, stderr := p.exits(64)
		assert.Contains(t, stderr, "--best-effort")
	}

	holder := strict.hold("--best-effort", "-n", "--ttl", "1h", "job")
	assert.Empty(t, holder.stderr.String())
	c.exits(1, "run", "-n", "job", "true")
	held := decode[statusReport](c, 0, "status").Locks[0].Holders[0]
	assert.Greater(t, held.LeftMS, milliseconds(59*time.Minute))

	stdout, _ := c.exits(0, "ready", m.Addr())
	assert.Equal(t, "Ready for best effort: "+m.Addr()+" can vote.\n", stdout)
	stdout, _ = c.exits(0, "doctor")
	assert.Regexp(t, `voting +- +\S+s +\S+s +- +-\n`, stdout)
	assert.Contains(t, stdout, "were not checked")
	stdout, _ = c.exits(0, "doctor", "--json")
	assert.Contains(t, stdout, `"best_effort":true`)
	assert.NotRegexp(t, `"version"|max.ttl|eviction_policy|unread`, stdout)
	c.exits(64, "revoke", "--wait", "0", "job")
	c.exits(75, "revoke", "--wait", "1", "job") // the holder's next renewal is minutes away
	assert.True(t, decode[statusReport](c, 0, "status").Locks[0].Holders[0].Revoked)

	for _, command := range []string{"init", "demo"} {
		_, stderr := strict.exits(64, command, "--best-effort")
		assert.Contains(t, stderr, "--best-effort")
	}
}

func TestAStrictLookAtNewMastersAdvisesBestEffort(t *testing.T) {
	t.Parallel()
	c := newCLI(t, bedtest.Master(t).Addr())
	for _, command := range []string{"status", "revoke"} {
		_, stderr := c.exits(69, command, "job")
		assert.Regexp(t, "quarantine.*add --best-effort", stderr)
	}
}

func TestStatusShowsWhichHoldersAreBestEffort(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	c.hold("--best-effort", "--label", "web-1", "loose")
	c.hold("--label", "web-2", "strict")
	for _, mode := range []string{"--best-effort=false", "--best-effort"} {
		stdout, _ := c.exits(0, "status", mode)
		assert.Regexp(t, "loose +exclusive, best effort +web-1 .*\nstrict +exclusive +web-2 ", stdout)
		locks := decode[statusReport](c, 0, "status", mode).Locks
		require.Len(t, locks, 2)
		assert.True(t, locks[0].Holders[0].BestEffort)
		assert.False(t, locks[1].Holders[0].BestEffort)
	}
	_, stderr := c.exits(64, "run", "--ttl", "1h", "job", "true")
	assert.Contains(t, stderr, "add --best-effort")
}

func TestDoctorAdvisesBestEffortWhereNoStrictClientHasBeen(t *testing.T) {
	t.Parallel()
	masters := bedtest.Masters(t, 3)
	c := newCLI(t, testbed.Addrs(masters)...)
	c.exits(0, "run", "--best-effort", "job", "true")
	report := decode[doctorReport](c, 69, "doctor")
	assert.Regexp(t, "^Strict locking is not possible.*add --best-effort", report.Summary)
	assert.Regexp(t, "redlock init.*--best-effort", report.Masters[0].Findings[0].Mend)
	c.exits(0, "doctor", "--best-effort")

	// Without a majority the flag would not help.
	require.NoError(t, masters[0].Kill())
	require.NoError(t, masters[1].Kill())
	assert.NotContains(t, decode[doctorReport](c, 69, "doctor").Summary, "--best-effort")
}
