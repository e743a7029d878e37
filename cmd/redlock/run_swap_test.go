//go:build unix

package main

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

func TestRunWhileAMasterIsSwapped(t *testing.T) {
	t.Parallel()
	addrs := rig.New(t, 3, usualTTL).Addrs()
	d, e := bedtest.Master(t).Addr(), bedtest.Master(t).Addr()
	old, next := newCLI(t, addrs...), newCLI(t, addrs[0], addrs[1], d)

	holder := old.hold("-n", "job")
	next.exits(0, "run", "-n", "other", "true")
	next.exits(exitFailure, "run", "-n", "job", "true")
	holder.signal(syscall.SIGTERM)
	holder.exits(143)
	next.exits(0, "run", "-n", "job", "true")

	_, stderr := newCLI(t, addrs[0], d, e).exits(exitUsage, "run", "-n", "job", "true")
	assert.Contains(t, stderr, "add, remove or swap one master")
}
