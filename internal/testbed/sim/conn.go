package sim

import (
	"bytes"
	"io"
	"net"
	"os"
	"slices"
	"time"
)

// conn is a connection from a client to one process. The client uses it as a
// net.Conn. The server has no goroutine, and runs each request as it arrives.
type conn struct {
	world    *World
	link     *Link
	server   *Server
	up, down stream
	changed  chan struct{} // wakes a Read

	// The client's end:
	unsent   []byte // the start of a command
	unread   bytes.Buffer
	deadline time.Time
	closed   bool
	atEOF    bool

	// The server's end:
	process   *process // nil once it is closed there
	channels  []string
	queued    []command // that have arrived behind a WAIT
	blocked   *wait
	written   int64         // the offset of its last write
	lateReply time.Duration // of the commands that arrived last
}

var helloReply = []reply{"server", "redis", "proto", int64(2)}

func newConn(link *Link, server *Server) *conn {
	c := &conn{world: server.world, link: link, server: server, process: server.process, changed: make(chan struct{}, 1)}
	c.process.conns = append(c.process.conns, c)
	c.process.connections++
	return c
}

func (c *conn) Write(data []byte) (int, error) {
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	var commands []command
	commands, c.unsent = parseCommands(append(c.unsent, data...))
	switch {
	case len(commands) == 0:
	case commands[0].name() == "HELLO": // it is a part of the dial, which takes no time
		c.unread.Write(appendReply(nil, helloReply))
	case commands[0].name() == "SUBSCRIBE":
		c.link.send(&c.up, c.link.lateSubscriptions, func() { c.serve(commands) })
	default:
		c.sendCommands(commands)
	}
	return len(data), nil
}

// serve runs the commands that have arrived, up to a WAIT that blocks.
func (c *conn) serve(arrived []command) {
	c.queued = append(c.queued, arrived...)
	if c.process == nil || c.blocked != nil || len(c.queued) == 0 {
		return
	}
	var replies []byte
	commands := c.queued
	for len(c.queued) > 0 && c.blocked == nil {
		result := c.execute(c.queued[0])
		c.queued = c.queued[1:]
		if c.blocked == nil {
			replies = appendReply(replies, result)
		}
		c.process.propagate()
	}
	if c.link.dice.Float64() < c.link.noise.Reset {
		c.closeAtServer()
		return
	}
	c.sendToClient(replies, c.lateReply+takeLateness(c.link.lateReplies, commands))
}

func (c *conn) sendToClient(data []byte, lateness time.Duration) {
	c.link.send(&c.down, lateness, func() {
		c.unread.Write(data)
		c.wakeReader()
	})
}

func (c *conn) closeAtServer() {
	if c.process == nil {
		return
	}
	c.process.conns = slices.DeleteFunc(c.process.conns, func(other *conn) bool { return other == c })
	c.process = nil
	c.link.send(&c.down, 0, func() {
		c.atEOF = true
		c.wakeReader()
	})
}

func (c *conn) wakeReader() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *conn) Read(buffer []byte) (int, error) {
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	for {
		switch {
		case c.closed:
			return 0, net.ErrClosed
		case c.unread.Len() > 0:
			return c.unread.Read(buffer)
		case c.atEOF:
			return 0, io.EOF
		case !c.deadline.IsZero() && !time.Now().Before(c.deadline):
			return 0, os.ErrDeadlineExceeded
		}
		var timeout <-chan time.Time
		if !c.deadline.IsZero() {
			timeout = time.After(time.Until(c.deadline))
		}
		c.world.mu.Unlock()
		select {
		case <-c.changed:
		case <-timeout:
		}
		c.world.mu.Lock()
	}
}

func (c *conn) Close() error {
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	if !c.closed {
		c.closed = true
		c.wakeReader()
		c.link.send(&c.up, 0, c.closeAtServer)
	}
	return nil
}

func (c *conn) SetReadDeadline(deadline time.Time) error {
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	c.deadline = deadline
	c.wakeReader()
	return nil
}

func (c *conn) SetDeadline(deadline time.Time) error { return c.SetReadDeadline(deadline) }
func (c *conn) SetWriteDeadline(time.Time) error     { return nil } // a write never waits
func (c *conn) RemoteAddr() net.Addr                 { return c.server.peer() }
func (c *conn) LocalAddr() net.Addr                  { return &net.TCPAddr{} }
