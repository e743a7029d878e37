package fleet

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
)

func TestProofReadsEveryPageOfARecord(t *testing.T) {
	t.Parallel()
	ids := ledger.NewIDs()
	sized := func(text string) string { return fmt.Sprintf("%04d%s", len(text), text) }
	page := func(next string) string {
		vote := ledger.Vote{ID: ids.Next(), Kind: ledger.Shared, TTL: time.Second}
		return sized("0 - 0 -1 "+next) + sized(fmt.Sprintf("%016d0%s", 1, vote.Encode()))
	}
	read := func(pages ...string) (votes, bool) {
		answers := append([]string{sized("0") + sized("job")}, pages...)
		p := proof{fleet: &Fleet{}}
		return p.readVotes(t.Context(), func(context.Context, []ledger.Request) ([]ledger.Result, bool) {
			if len(answers) == 0 {
				return nil, false
			}
			result := ledger.Result{Status: ledger.Done, Text: answers[0]}
			answers = answers[1:]
			return []ledger.Result{result}, true
		})
	}

	found, complete := read(page("0"), page("17"), page("-"))
	require.True(t, complete)
	require.Len(t, found, 3)
	_, complete = read(page("0"), page("17"))
	require.False(t, complete)
}
