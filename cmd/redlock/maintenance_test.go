//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

const untilDone = `echo held; for i in $(seq 150); do test -e "$DONE" && exit 0; sleep 0.2; done; exit 3`

func TestRunKeepsItsLockThroughAPlannedFailover(t *testing.T) {
	t.Parallel()
	old := bedtest.Master(t)
	heir, _ := bedtest.Replica(t, old)
	rig.Admit(t, "", usualTTL, old)
	address := bedtest.Proxy(t, old.Addr())
	done := filepath.Join(t.TempDir(), "done")
	c := newCLI(t, address.Addr()).with("DONE=" + done)
	holder := c.start("run", "job", "-c", untilDone)
	holder.stdout.await(t, "held")

	host, port, _ := strings.Cut(heir.Addr(), ":")
	eventually(t, func() bool { return old.Admin().Do(t.Context(), "FAILOVER", "TO", host, port).Err() == nil })
	eventually(t, func() bool {
		link, _ := testbed.Info(t.Context(), old, "replication", "master_link_status")
		return link == "up"
	})
	address.Retarget(heir.Addr())

	time.Sleep(usualTTL) // no validity that the old primary gave is left
	c.exits(1, "run", "-n", "job", "true")
	require.NoError(t, os.WriteFile(done, nil, 0o600))
	holder.exits(0)
	c.exits(0, "run", "-n", "job", "true")
}

func TestRunKeepsItsLockThroughARestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, usualTTL)
	done := filepath.Join(t.TempDir(), "done")
	c := newCLI(t, r.Addrs()...).with("DONE=" + done)
	holder := c.start("run", "job", "-c", untilDone)
	holder.stdout.await(t, "held")
	require.NoError(t, r.Masters[0].Restart(testbed.Empty))

	c.exits(1, "run", "-n", "job", "true") // which waits out the quarantine
	require.NoError(t, os.WriteFile(done, nil, 0o600))
	holder.exits(0)
}
