package dbtest

import (
	"testing"

	"github.com/quorate/quorate/internal/testbed/fencetest"
)

func TestClaimBeforeTheReadRefusesTheStaleWriter(t *testing.T) {
	t.Parallel()
	onEachRow(t, fencetest.RequireFences)
}

func TestAWriteClaimsToo(t *testing.T) {
	t.Parallel()
	onEachRow(t, fencetest.RequireWritesClaim)
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	t.Parallel()
	onEachRow(t, fencetest.RequireNoLostUpdate)
}

func TestUpdateGivesUpAndWritesNothing(t *testing.T) {
	t.Parallel()
	onEachRow(t, fencetest.RequireFailedUpdatesWriteNothing)
}
