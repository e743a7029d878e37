package search

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/history"
)

func TestRecordShowsOverlapsAndFallingTokens(t *testing.T) {
	hold := func(won, ended, token int64) history.Hold {
		return history.Hold{Names: []string{"name"}, Client: fmt.Sprint(won), Token: token, Began: time.Unix(won, 0), Won: time.Unix(won, 0), Ended: time.Unix(ended, 0)}
	}
	var r record
	r.leases.Add(hold(1, 2, 7))
	r.tokenless.Add(hold(2, 3, 7))
	require.NoError(t, r.check(true))

	r.leases.Add(hold(3, 5, 6))
	require.ErrorIs(t, r.check(true), history.ErrTokenOrder)
	require.NoError(t, r.check(false))

	var alone record
	for _, h := range r.leases.Holds() {
		h.Client = "the same"
		alone.leases.Add(h)
	}
	require.ErrorIs(t, alone.check(false), history.ErrTokenOrder)

	r.tokenless.Add(hold(4, 6, 8))
	require.ErrorIs(t, r.check(false), history.ErrOverlap)
}
