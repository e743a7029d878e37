package sim

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// Master is one address, which leads to one server at a time for each client.
type Master struct {
	world   *World
	index   int
	address string
	moves   []move // the first is to the server that it began with

	sentinelReset bool
}

// move is a change of the server that an address leads to.
type move struct {
	to    *Server
	at    time.Time
	lags  Lags
	epoch int // how many failovers Sentinels would have counted
}

// Lags says how much later each client sees an address move. One that is not in it
// sees the move at once. A client that was made by Beside has the lag of its machine's first.
type Lags map[*Client]time.Duration

// Never is the lag of a client whose route stays stale for good.
const Never time.Duration = math.MaxInt64

const port = 6379

// NewMaster returns a new address that leads to a server. Only NewClientOf lists it.
func (w *World) NewMaster(server *Server) *Master {
	w.mu.Lock()
	defer w.mu.Unlock()
	index := w.addresses
	w.addresses++
	// Both kinds of address are reserved for documentation, and nothing dials them.
	host := fmt.Sprintf("192.0.2.%d", index+1)
	if w.config.HostNames {
		host = fmt.Sprintf("m%d.example", index)
	}
	m := &Master{world: w, index: index, address: fmt.Sprintf("%s:%d", host, port)}
	m.moves = []move{{to: server, at: w.began.Add(-w.config.Uptime)}}
	return m
}

// Server returns the server that the address was last moved to.
func (m *Master) Server() *Server {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	return m.server()
}

func (m *Master) server() *Server { return m.moves[len(m.moves)-1].to }

// MoveTo leads new connections to another server. The old server runs on, and keeps
// the connections that it has.
func (m *Master) MoveTo(server *Server, lags Lags) {
	m.world.Logf("%v moves to %v, with lags %v", m, server, lags.sorted())
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	m.moves = append(m.moves, move{to: server, at: time.Now(), lags: lags, epoch: len(m.moves)})
}

// moveFor returns the last move that a client has seen, and whether there is a later one.
func (m *Master) moveFor(client *Client) (seen move, stale bool) {
	last := len(m.moves) - 1
	for i := last; i > 0; i-- {
		if move := m.moves[i]; time.Since(move.at) >= move.lags[client.machine] {
			return move, i < last
		}
	}
	return m.moves[0], last > 0
}

func (m *Master) String() string { return fmt.Sprintf("m%d", m.index) }

func (l Lags) sorted() (lags []string) {
	for client, lag := range l {
		lags = append(lags, fmt.Sprintf("%v:%v", client, lag))
	}
	slices.Sort(lags)
	return lags
}
