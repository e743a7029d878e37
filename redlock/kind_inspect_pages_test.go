package redlock_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestInspectShowsMoreReadersThanAPageHas(t *testing.T) {
	t.Parallel()
	const readers = 700
	r := rig.New(t, 3, longTTL)
	c := r.Client(patient)
	for range readers {
		_, err := c.Lock(t.Context(), "catalogue", redlock.Shared())
		require.NoError(t, err)
	}
	untilHolders(t, c, "catalogue", readers)
}
