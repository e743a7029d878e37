package compat

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/once"
)

func TestAnOccasionAndAReleasedClientExcludeEachOther(t *testing.T) {
	t.Parallel()
	requireReleased(t)
	config := version(released).deploy(t, 3)
	old, client := version(released).open(t, config), rig.Dial(t, config.Masters, config.MaxTTL)
	job := func(context.Context) error {
		old.fails(redlock.ErrHeld, "TryLock", exclusive)
		return nil
	}

	lease := old.lock(exclusive)
	_, err := once.Do(t.Context(), client, nameA, job, once.WaitAtMost(0))
	require.ErrorIs(t, err, redlock.ErrHeld)
	old.do("Unlock", lease)

	ran, err := once.Do(rig.Context(t), client, nameA, job, once.Label("web-1"))
	require.NoError(t, err)
	require.True(t, ran)
	for _, request := range []driver.Request{exclusive, shared, permit} {
		old.fails(redlock.ErrHeld, "TryLock", request)
	}
	require.Equal(t, "web-1", old.awaitInfo(nameA, 1, 0).Holders[0].Label)
}
