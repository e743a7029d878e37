//go:build unix

package fence_test

import (
	"testing"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/fencetest"
)

func TestAHolderPausedPastItsLeaseCannotWrite(t *testing.T) {
	if addr := fencetest.HolderAddress(); addr != "" {
		fencetest.HoldAndWriteLate(t, redisResource(connect(t, addr), "key"))
		return
	}
	t.Parallel()
	addr := bedtest.Master(t).Addr()
	fencetest.RequirePausedHolderRefused(t, redisResource(connect(t, addr), "key"), addr)
}
