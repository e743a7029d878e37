package history

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestKnownOrders(t *testing.T) {
	const slack, handOver = 5 * time.Millisecond, 2 * time.Millisecond
	served := func(client string, began, won int) Hold { return Hold{Client: client, Began: at(began), Won: at(won)} }
	for name, c := range map[string]struct {
		want  error
		holds []Hold
	}{
		"empty":                 {ErrEmpty, nil},
		"in order":              {nil, []Hold{served("b", 10, 60), served("a", 0, 50)}},
		"overtaken":             {ErrOvertaken, []Hold{served("a", 0, 60), served("b", 10, 50)}},
		"within the slack":      {nil, []Hold{served("a", 0, 60), served("b", 5, 50)}},
		"slack does not add up": {ErrOvertaken, []Hold{served("a", 8, 50), served("b", 4, 60), served("c", 0, 70)}},
		"handed over":           {nil, []Hold{served("a", 0, 50), served("a", 20, 51), served("b", 10, 60)}},
		"handed over too late":  {ErrOvertaken, []Hold{served("a", 0, 50), served("a", 1, 51), served("a", 20, 52), served("b", 10, 60)}},
		"to another client":     {ErrOvertaken, []Hold{served("a", 0, 50), served("c", 20, 51), served("b", 10, 60)}},
	} {
		t.Run(name, func(t *testing.T) { require.ErrorIs(t, CheckOrder(c.holds, slack, handOver), c.want) })
	}
}
