package waitq

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

func TestInboxesAgreeWithANaiveModel(t *testing.T) {
	type naiveInbox struct {
		*Inbox
		masters quorum.Set
		seat    int
	}
	rng := rand.New(rand.NewPCG(1, 0))
	var inboxes Inboxes
	open := map[ledger.ID]*naiveInbox{}
	for range 5000 {
		ticket := ledger.ID{byte(rng.IntN(4))}
		wake := server.Wake{Ticket: ticket, All: rng.IntN(8) == 0, Master: rng.IntN(15), Seat: rng.IntN(4) - 1}
		inboxes.Deliver(wake)
		for id, m := range open {
			meant := wake.All || id == ticket
			if meant {
				m.masters |= quorum.Of(wake.Master)
			}
			if meant && wake.Seat >= 0 {
				m.seat = wake.Seat
			}
			require.Equal(t, meant, signalled(m.Woken()))
			require.Equal(t, m.masters, m.Masters())
		}

		switch m := open[ticket]; {
		case m == nil:
			open[ticket] = &naiveInbox{Inbox: inboxes.Open(ticket, inboxes.Position()), seat: -1}
		case rng.IntN(4) == 0:
			require.Equal(t, m.seat, m.Reset())
			m.masters, m.seat = 0, -1
		case rng.IntN(4) == 0:
			inboxes.Close(ticket)
			delete(open, ticket)
		}
		require.Len(t, inboxes.open, len(open))
	}
}

func TestDeliverDoesNotWaitForTheWaiter(t *testing.T) {
	var inboxes Inboxes
	inbox := inboxes.Open(ledger.ID{}, inboxes.Position())
	for i := range 5 {
		inboxes.Deliver(server.Wake{Master: i, Seat: -1})
	}
	require.True(t, signalled(inbox.Woken()))
	require.Equal(t, quorum.All(5), inbox.Masters())
}

func TestInboxHasTheWakeUpsSinceItsPosition(t *testing.T) {
	var inboxes Inboxes
	ours, other := ledger.ID{1}, ledger.ID{2}
	inboxes.Deliver(server.Wake{Master: 0, Ticket: ours, Seat: -1})
	position := inboxes.Position()
	inboxes.Deliver(server.Wake{Master: 1, Ticket: ours, Seat: 7})
	inboxes.Deliver(server.Wake{Master: 2, Ticket: other, Seat: -1})
	inboxes.Deliver(server.Wake{Master: 3, All: true, Seat: -1})

	inbox := inboxes.Open(ours, position)
	require.Len(t, inbox.Woken(), 1)
	require.Equal(t, quorum.Of(1)|quorum.Of(3), inbox.Masters())
	require.Equal(t, 7, inbox.Reset())
}

func signalled(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
