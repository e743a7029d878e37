package fence_test

import (
	"testing"

	"github.com/quorate/quorate/internal/testbed/fencetest"
)

func TestClaimBeforeTheReadRefusesTheStaleWriter(t *testing.T) {
	t.Parallel()
	fencetest.RequireFences(t, newKey(t))
}

func TestAWriteClaimsToo(t *testing.T) {
	t.Parallel()
	fencetest.RequireWritesClaim(t, newKey(t))
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	t.Parallel()
	fencetest.RequireNoLostUpdate(t, newKey(t))
}

func TestUpdateGivesUpAndWritesNothing(t *testing.T) {
	t.Parallel()
	fencetest.RequireFailedUpdatesWriteNothing(t, newKey(t))
}
