package ledger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALateRenewalPutsNoStageBack(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	holder := s.bidder(Exclusive, 0)
	require.Equal(t, Done, s.status(trying(holder)))
	late := renewing(holder)
	holder.Vote.Stage = Finished
	require.Equal(t, Done, s.status(holder.Renew(time.Hour)))

	require.Equal(t, Done, s.status(late))
	vote := s.inspect(Exact, nil).Votes[0]
	require.Equal(t, Finished, vote.Stage)
	require.Equal(t, time.Hour, vote.Left)
}
