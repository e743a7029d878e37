package demo

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWithoutTheLockTheShopOversellsAndTheDemoFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shop{stock: initialStock}
		var clients sync.WaitGroup
		for range clientCount {
			clients.Go(func() {
				var err error
				for err == nil {
					err = s.sell(t.Context(), sale{client: "A"})
				}
				assert.ErrorIs(t, err, errSoldOut)
			})
		}
		clients.Wait()

		var out strings.Builder
		require.ErrorContains(t, (&narrator{out: &out}).conclude(s.books()), "oversold")
		assert.NotContains(t, out.String(), "OK")
	})
}

func TestAudit(t *testing.T) {
	require.NoError(t, audit(2, []sale{{token: 1}, {token: 2}}))
	require.ErrorContains(t, audit(1, []sale{{token: 1}, {token: 2}}), "oversold: 2 sales from a stock of 1")
	require.ErrorContains(t, audit(3, []sale{{token: 1}, {token: 2}}), "only 2 of 3")
	require.ErrorContains(t, audit(2, []sale{{token: 2}, {token: 2}}), "did not rise")
}
