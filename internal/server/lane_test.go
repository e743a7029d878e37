package server

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
)

func TestRenewalsLeaveHalfABatchToTheRest(t *testing.T) {
	t.Parallel()
	const plenty, half = 2 * batchOps, batchOps / 2
	renewal := &Op{Request: ledger.Request{Verb: ledger.VerbRenew, Keys: []string{"a"}}}
	other := &Op{Request: ledger.Request{Verb: ledger.VerbAcquire, Keys: []string{"b"}}}
	for _, c := range []struct{ renewals, others, takenRenewals, takenOthers int }{
		{plenty, plenty, half, half},
		{plenty, 1, batchOps - 1, 1},
		{1, plenty, 1, batchOps - 1},
	} {
		l := Lane{renewals: slices.Repeat([]*Op{renewal}, c.renewals), others: slices.Repeat([]*Op{other}, c.others)}
		batch, renewals, others := l.take(nil)
		require.Len(t, batch, batchOps)
		require.Same(t, renewal, batch[0])
		require.Equal(t, c.takenRenewals, c.renewals-renewals, "%+v", c)
		require.Equal(t, c.takenOthers, c.others-others, "%+v", c)
	}
}
