package waitq

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/quorum"
)

func TestBellsAgreeWithANaiveModel(t *testing.T) {
	type naiveBell struct {
		*Bell
		masters quorum.Set
		slot    int
	}
	rng := rand.New(rand.NewPCG(1, 0))
	var bells Bells
	hung := map[master.ID]*naiveBell{}
	for range 5000 {
		ticket := master.ID{byte(rng.IntN(4))}
		wake := master.Wake{Ticket: ticket, All: rng.IntN(8) == 0, Master: rng.IntN(master.MaxMasters), Slot: rng.IntN(4) - 1}
		bells.Ring(wake)
		for id, m := range hung {
			meant := wake.All || id == ticket
			if meant {
				m.masters |= quorum.Of(wake.Master)
			}
			if meant && wake.Slot >= 0 {
				m.slot = wake.Slot
			}
			require.Equal(t, meant, signalled(m.Rung()))
			require.Equal(t, m.masters, m.Masters())
		}

		switch m := hung[ticket]; {
		case m == nil:
			hung[ticket] = &naiveBell{Bell: &Bell{}, slot: -1}
			bells.Hang(ticket, hung[ticket].Bell, bells.Mark())
		case rng.IntN(4) == 0:
			require.Equal(t, m.slot, m.Reset())
			m.masters, m.slot = 0, -1
		case rng.IntN(4) == 0:
			bells.Remove(ticket)
			delete(hung, ticket)
		}
		require.Len(t, bells.bells, len(hung))
	}
}

func TestRingDoesNotWaitForTheWaiter(t *testing.T) {
	var bells Bells
	var bell Bell
	bells.Hang(master.ID{}, &bell, bells.Mark())
	for i := range 5 {
		bells.Ring(master.Wake{Master: i, Slot: -1})
	}
	require.True(t, signalled(bell.Rung()))
	require.Equal(t, quorum.All(5), bell.Masters())
}

func TestBellRingsForWakeUpsSinceItsMark(t *testing.T) {
	var bells Bells
	var bell Bell
	ours, other := master.ID{1}, master.ID{2}
	bells.Ring(master.Wake{Master: 0, Ticket: ours, Slot: -1})
	mark := bells.Mark()
	bells.Ring(master.Wake{Master: 1, Ticket: ours, Slot: 7})
	bells.Ring(master.Wake{Master: 2, Ticket: other, Slot: -1})
	bells.Ring(master.Wake{Master: 3, All: true, Slot: -1})

	bells.Hang(ours, &bell, mark)
	require.Len(t, bell.Rung(), 1)
	require.Equal(t, quorum.Of(1)|quorum.Of(3), bell.Masters())
	require.Equal(t, 7, bell.Reset())
}
