package sim

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// With Config.Sentinels, each master is a group that three Sentinels watch. They name the
// server that the master was last moved to, and promote or repoint nothing themselves.
//
// The first Sentinel is the one that may be cut off with a deposed master. A client that has
// yet to see a move reaches only that one, and hears the old name from it.
const sentinelCount, sentinelQuorum, sentinelPort = 3, 2, 26379

// ResetFirstSentinel makes the first Sentinel forget the others while it is cut off from them.
func (m *Master) ResetFirstSentinel() {
	m.world.Logf("%v has its first Sentinel reset", m)
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	m.sentinelReset = true
}

// Monitor is MoveTo by SENTINEL MONITOR, which shows no sign of a failover.
func (m *Master) Monitor(server *Server, lags Lags) {
	m.MoveTo(server, lags)
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	m.moves[len(m.moves)-1].epoch = 0
}

// sentinelAddresses are from a range that is reserved for documentation.
func (m *Master) sentinelAddresses() (addresses []string) {
	for i := range sentinelCount {
		addresses = append(addresses, fmt.Sprintf("203.0.113.%d:%d", sentinelCount*m.index+i+1, sentinelPort))
	}
	return addresses
}

// dialInGroup leads to the Sentinel or the server that has the address.
func (l *Link) dialInGroup(_ context.Context, _, address string) (net.Conn, error) {
	world := l.client.world
	world.mu.Lock()
	defer world.mu.Unlock()
	if index := slices.Index(l.master.sentinelAddresses(), address); index >= 0 {
		return &sentinelConn{link: l, index: index}, nil
	}
	index := slices.IndexFunc(world.servers, func(s *Server) bool { return s.peer().String() == address })
	return l.connect(world.servers[index])
}

// sentinelConn is a connection to a Sentinel. It answers or fails at once, because the client
// asks Sentinels in the midst of a dial, which must take no time; see Link.dial.
type sentinelConn struct {
	link   *Link
	index  int
	unread bytes.Buffer
}

func (c *sentinelConn) Write(data []byte) (int, error) {
	link := c.link
	link.client.world.mu.Lock()
	defer link.client.world.mu.Unlock()
	seen, cutOff := link.master.moveFor(link.client)
	if link.cut || link.severed || cutOff && c.index > 0 {
		return 0, &net.OpError{Op: "write", Net: "tcp", Err: syscall.EHOSTUNREACH}
	}
	commands, _ := parseCommands(data) // go-redis writes so short a pipeline in one piece
	for _, cmd := range commands {
		c.unread.Write(appendReply(nil, c.answer(cmd, seen, cutOff)))
	}
	return len(data), nil
}

func (c *sentinelConn) answer(cmd command, seen move, cutOff bool) reply {
	if cmd.name() == "HELLO" {
		return helloReply
	}
	switch cmd[1] {
	case "myid":
		return strconv.Itoa(c.index)
	case "get-master-addr-by-name":
		return []reply{seen.to.peer().IP.String(), strconv.Itoa(port)}
	case "master":
		watched := strconv.FormatInt(time.Since(seen.at).Milliseconds(), 10)
		return []reply{"quorum", strconv.Itoa(sentinelQuorum), "config-epoch", strconv.Itoa(seen.epoch), "role-reported-time", watched}
	case "sentinels":
		return c.others(cutOff)
	}
	return failure("ERR the simulator lacks this subcommand")
}

func (c *sentinelConn) others(cutOff bool) (others []reply) {
	master := c.link.master
	if cutOff && master.sentinelReset {
		return nil
	}
	for index, address := range master.sentinelAddresses() {
		if index != c.index {
			host, port, _ := net.SplitHostPort(address) // it is well formed
			others = append(others, []reply{"ip", host, "port", port, "flags", "sentinel"})
		}
	}
	return others
}

func (c *sentinelConn) Read(buffer []byte) (int, error)  { return c.unread.Read(buffer) }
func (c *sentinelConn) Close() error                     { return nil }
func (c *sentinelConn) SetDeadline(time.Time) error      { return nil }
func (c *sentinelConn) SetReadDeadline(time.Time) error  { return nil }
func (c *sentinelConn) SetWriteDeadline(time.Time) error { return nil }
func (c *sentinelConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (c *sentinelConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
