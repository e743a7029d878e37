package ledger

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestVoteKeepsItsLabelAndTheTimeOfItsGrant(t *testing.T) {
	const granted = 1798801121216893
	for _, label := range []string{"", "web-1", dateSign, "a" + dateSign + "1000000000000000", dateSign + "0000000000000000"} {
		for _, ahead := range []time.Duration{0, time.Hour} {
			vote := Vote{ID: NewIDs().Next(), Kind: Exclusive, Token: granted + ahead.Microseconds(), Label: label}
			vote.Date(granted)
			read, err := ParseVote(string(vote.Encode()))
			require.NoError(t, err)
			require.Equal(t, label, read.Label)
			require.EqualValues(t, granted, read.Granted())
		}
	}
}

func TestUsualVoteEndsWithItsLabel(t *testing.T) {
	const granted = 1798801121216893
	vote := Vote{ID: NewIDs().Next(), Kind: Exclusive, Token: granted + 2000, Label: "web-1"}
	vote.Date(granted)
	require.True(t, strings.HasSuffix(string(vote.Encode()), "web-1"))
}
