package sim

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"
)

// A packet on a healthy link takes this long, each way.
const leastLatency, mostLatency = 50 * time.Microsecond, 400 * time.Microsecond

// Link is the network between one client and one master's address.
type Link struct {
	client *Client
	master *Master
	dice   Dice
	route  *Server // if it is not the master's own
	// troubled is when a packet was last lost or late, or was answered by a ledger that is not admitted.
	troubled time.Time
	faults
}

type faults struct {
	cut      bool
	severed  bool
	refusing bool
	delay    time.Duration
	noise    Noise
	// lateSubscriptions is how much longer a SUBSCRIBE takes to arrive.
	lateSubscriptions time.Duration
	lateMessages      time.Duration
	alterMessage      func(string) string
	// By key, how late the next script with it is, or the reply to that.
	lateRequests, lateReplies map[string]time.Duration
	awaited                   map[string]func() // by key, what follows the next script with it
}

// Noise is what befalls single packets. Each share is from 0 to 1.
type Noise struct {
	Lost float64 // with all after it on its connection, as TCP skips nothing
	// Reset is the share of requests after which the connection breaks, with no reply.
	Reset float64
	// Late is the share that takes up to Lateness more. A late request still arrives
	// after the client has given up on its connection.
	Late     float64
	Lateness time.Duration
}

func newLink(client *Client, master *Master) *Link {
	l := &Link{client: client, master: master}
	l.dice = client.world.Dice(l.String())
	return l
}

// change logs an event, and applies it under the world's mutex.
func (l *Link) change(event string, apply func()) {
	world := l.client.world
	world.Logf("%v %s", l, event)
	world.mu.Lock()
	defer world.mu.Unlock()
	apply()
}

// Cut loses every packet that arrives from now on, and tells nobody.
func (l *Link) Cut() { l.change("is cut", func() { l.cut = true }) }

// Heal takes every fault off the link, also those that are still to come. A
// connection that lost a packet stays dead.
func (l *Link) Heal() { l.change("heals", func() { l.faults = faults{} }) }

// RouteTo leads the link's new connections to a server, wherever the address moves. With
// nil they follow the address again. Heal leaves the route alone.
func (l *Link) RouteTo(server *Server) {
	l.change(fmt.Sprintf("is routed to %v", server), func() { l.route = server })
}

// RefuseConnections makes dialling fail, and leaves the open connections alone.
func (l *Link) RefuseConnections() {
	l.change("refuses new connections", func() { l.refusing = true })
}

// Drop closes the link's connections from the server's end, as a proxy may when it switches.
func (l *Link) Drop() { l.change("drops its connections", l.closeConnections) }

// Sever is Drop for each new connection too. Unlike after Cut, the client knows at once.
func (l *Link) Sever() {
	l.change("is severed", func() {
		l.severed = true
		l.closeConnections()
	})
}

func (l *Link) closeConnections() {
	for _, server := range l.client.world.servers {
		server.closeConnectionsOf(l)
	}
}

// Delay makes every packet take d longer, each way.
func (l *Link) Delay(d time.Duration) {
	l.change(fmt.Sprintf("delays by %v", d), func() { l.delay = d })
}

// SetNoise sets what befalls single packets.
func (l *Link) SetNoise(noise Noise) {
	l.change(fmt.Sprintf("has noise %+v", noise), func() { l.noise = noise })
}

// DelayRequest makes the next script with this key arrive d late.
func (l *Link) DelayRequest(key string, d time.Duration) {
	l.change(fmt.Sprintf("will delay a request for %q by %v", key, d), func() {
		l.lateRequests = map[string]time.Duration{key: d}
	})
}

// DelayReply makes the reply to the next script with this key arrive d late.
func (l *Link) DelayReply(key string, d time.Duration) {
	l.change(fmt.Sprintf("will delay a reply for %q by %v", key, d), func() {
		l.lateReplies = map[string]time.Duration{key: d}
	})
}

// DelaySubscriptions makes every SUBSCRIBE arrive d late.
func (l *Link) DelaySubscriptions(d time.Duration) {
	l.change(fmt.Sprintf("delays subscriptions by %v", d), func() { l.lateSubscriptions = d })
}

// DelayMessages makes every published message arrive d late.
func (l *Link) DelayMessages(d time.Duration) {
	l.change(fmt.Sprintf("delays messages by %v", d), func() { l.lateMessages = d })
}

// AlterMessages passes every published message through alter, which must not use the world.
func (l *Link) AlterMessages(alter func(string) string) {
	l.change("alters messages", func() { l.alterMessage = alter })
}

// AfterScript calls act once, straight after the next script with this key has run.
// Its reply is then on the way: it still arrives if act stops the server, and does
// not if act cuts the link.
func (l *Link) AfterScript(key string, act func()) {
	l.change(fmt.Sprintf("awaits a script for %q", key), func() { l.awaited = map[string]func(){key: act} })
}

func (l *Link) noteScript(keys []string) {
	for _, key := range keys {
		if act := l.awaited[key]; act != nil {
			time.AfterFunc(time.Nanosecond, act)
			delete(l.awaited, key)
		}
	}
}

// dial takes no time, and on a cut link gives a connection that stays silent.
// go-redis dials a subscription under a mutex, and whoever waited for that mutex
// would keep time from passing.
func (l *Link) dial(context.Context, string, string) (net.Conn, error) {
	world := l.client.world
	world.mu.Lock()
	defer world.mu.Unlock()
	seen, _ := l.master.moveFor(l.client)
	return l.connect(cmp.Or(l.route, seen.to))
}

func (l *Link) connect(server *Server) (net.Conn, error) {
	if l.refusing || server.process == nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: server.peer(), Err: syscall.ECONNREFUSED}
	}
	conn := newConn(l, server)
	if l.severed {
		conn.closeAtServer()
	}
	return conn, nil
}

// stream is one direction of a connection, which keeps its packets in order.
type stream struct {
	lastDue time.Time
	dead    bool // a packet was lost
}

// send calls arrive under the world's mutex when a packet gets to the other end,
// if it does.
func (l *Link) send(s *stream, lateness time.Duration, arrive func()) {
	if l.dice.Float64() < l.noise.Late {
		lateness += l.dice.Between(0, l.noise.Lateness)
	}
	lost := l.dice.Float64() < l.noise.Lost
	due := time.Now().Add(l.dice.Between(leastLatency, mostLatency) + l.delay + lateness)
	if !due.After(s.lastDue) {
		due = s.lastDue.Add(time.Nanosecond)
	}
	s.lastDue = due
	if l.delay+lateness > 0 {
		l.troubleUntil(due)
	}
	l.client.world.after(time.Until(due), func() {
		s.dead = s.dead || lost || l.cut
		if s.dead {
			l.troubleUntil(due)
			return
		}
		arrive()
	})
}

func (l *Link) troubleUntil(end time.Time) {
	if end.After(l.troubled) {
		l.troubled = end
	}
}

// takeLateness uses up the delays that are set for any key of these commands.
func takeLateness(delays map[string]time.Duration, commands []command) (lateness time.Duration) {
	for key, d := range delays {
		if slices.ContainsFunc(commands, func(c command) bool { return slices.Contains(c.scriptKeys(), key) }) {
			lateness += d
			delete(delays, key)
		}
	}
	return lateness
}

func (l *Link) String() string { return fmt.Sprintf("%v-%v", l.client, l.master) }
