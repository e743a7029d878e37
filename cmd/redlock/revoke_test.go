//go:build unix

package main

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

func TestOnlyForceFreesTheNameOfAKilledHolderWithALongTTL(t *testing.T) {
	t.Parallel()
	c := newCLI(t, bedtest.Master(t).Addr()).with(bestEffortVar + "=true")
	holder := c.hold("--ttl", "1d", "--label", "web-1", "job")
	holder.signal(syscall.SIGKILL)

	stdout, stderr := c.exits(75, "revoke", "--wait", "2", "job")
	assert.Empty(t, stdout)
	assert.Regexp(t, `waiting for its holders to go, which takes up to (23h59m|24h).*--force.*\n.*has not gone yet.*--force`, stderr)
	c.exits(1, "run", "-n", "job", "true")

	stdout, stderr = c.exits(0, "revoke", "--force", "job")
	assert.Regexp(t, `^Revoked job from web-1 \(token \d+\) by force\.\n$`, stdout)
	assert.Contains(t, stderr, "second holder")
	c.exits(0, "run", "-n", "job", "true")

	_, stderr = c.exits(1, "revoke", "--force", "job")
	assert.Regexp(t, "^redlock: .*nobody holds it\n$", stderr)
}

func TestForceEndsALongAtLeastAtOnce(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 3, usualTTL).Addrs()...)
	c.exits(0, "run", "--at-least", "6d", "weekly", "true")
	left := decode[statusReport](c, 0, "status", "weekly").Locks[0].Holders[0].LeftMS
	assert.InEpsilon(t, milliseconds(6*day), left, 0.001)

	c.exits(0, "revoke", "--force", "--wait", "5", "weekly") // the TTL is twice as long
	c.exits(0, "run", "-n", "weekly", "true")
}
