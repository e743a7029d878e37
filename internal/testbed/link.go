package testbed

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
)

// A link buffers at most maxChunks reads each way. Beyond that, TCP pushes back.
const (
	chunkSize = 32 << 10
	maxChunks = 256
	maxLinks  = 4096
)

// A chunk is one read. One with no data stands for the end of the stream, so
// that a close is delayed and held like the bytes before it.
type chunk struct {
	data []byte
	due  time.Time
}

// A link is one client connection through a Proxy.
type link struct {
	proxy  *Proxy
	client *net.TCPConn
	source netip.Addr
	target string
	ctx    context.Context // ends on abort
	cancel context.CancelFunc

	// Guarded by proxy.mu.
	server      *net.TCPConn // nil until dialled
	trapped     *Trap
	lastRequest []byte
}

func newLink(p *Proxy, client *net.TCPConn) *link {
	ctx, cancel := context.WithCancel(context.Background())
	source := client.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	return &link{proxy: p, client: client, source: source, target: p.target, ctx: ctx, cancel: cancel}
}

// abort is called with proxy.mu held.
func (l *link) abort() {
	l.cancel()
	_ = l.client.Close()
	if l.server != nil {
		_ = l.server.Close()
	}
}

func (l *link) run() {
	var pumps sync.WaitGroup
	defer pumps.Wait()
	defer l.proxy.update(func() {
		l.abort()
		delete(l.proxy.links, l)
	})
	requests, replies := make(chan chunk, maxChunks), make(chan chunk, maxChunks)
	pumps.Go(func() { l.read(l.client, requests) })
	if !l.dial() {
		return
	}
	pumps.Go(func() { l.read(l.server, replies) })
	pumps.Go(func() { l.drain(requests, l.forwardRequest) })
	// The link lasts until the server hangs up, not the client: stragglers must arrive.
	l.drain(replies, l.forwardReply)
}

func (l *link) dial() bool {
	// A silent link must not reveal that its server is down.
	l.waitWhile(l.requestsHeld)
	conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", l.target)
	if err != nil {
		l.waitWhile(l.repliesHeld)
		return false
	}
	l.proxy.update(func() { l.server = conn.(*net.TCPConn) })
	return true
}

func (l *link) read(from net.Conn, queue chan<- chunk) {
	buf := make([]byte, chunkSize)
	for {
		n, _ := from.Read(buf) // a TCP read gives bytes or an error, never both
		l.proxy.mu.Lock()
		due := time.Now().Add(l.proxy.faults.oneWayDelay)
		l.proxy.mu.Unlock()
		select {
		case queue <- chunk{data: bytes.Clone(buf[:n]), due: due}:
		case <-l.ctx.Done():
			return
		}
		if n == 0 {
			return
		}
	}
}

// drain forwards each chunk when it is due, until the stream or the link ends.
func (l *link) drain(queue <-chan chunk, forward func([]byte)) {
	var timer fineTimer
	defer timer.close()
	for {
		select {
		case <-l.ctx.Done():
			return
		case c := <-queue:
			if l.sleepUntil(c.due, &timer) != nil {
				l.proxy.update(l.abort)
				return
			}
			forward(c.data)
			if len(c.data) == 0 {
				return
			}
		}
	}
}

func (l *link) sleepUntil(due time.Time, timer *fineTimer) error {
	const fineSpan = 2 * time.Millisecond
	if coarse := time.Until(due) - fineSpan; coarse > 0 {
		select {
		case <-time.After(coarse):
		case <-l.ctx.Done():
			return l.ctx.Err()
		}
	}
	if rest := time.Until(due); rest > 0 {
		return timer.sleep(rest)
	}
	return nil
}

// forwardRequest ignores write errors: the reply side sees the server hang up.
func (l *link) forwardRequest(data []byte) {
	l.proxy.mu.Lock()
	l.springTrap(data)
	l.proxy.mu.Unlock()
	if !l.waitWhile(l.requestsHeld) {
		return
	}
	if len(data) == 0 {
		_ = l.server.CloseWrite()
		return
	}
	_, _ = l.server.Write(data)
}

// forwardReply ignores write errors: a departed client may have requests still held.
func (l *link) forwardReply(data []byte) {
	if !l.waitWhile(l.repliesHeld) {
		return
	}
	l.proxy.mu.Lock()
	drop := l.proxy.faults.dropReplies || l.caught(dropReply)
	l.proxy.mu.Unlock()
	if drop {
		_ = l.client.Close()
		return
	}
	_, _ = l.client.Write(data)
}

func (l *link) requestsHeld() bool {
	return l.proxy.faults.holdRequests || l.proxy.faults.silenced[l.source] || l.caught(holdRequest)
}

func (l *link) repliesHeld() bool {
	return l.proxy.faults.holdReplies || l.proxy.faults.silenced[l.source] || l.caught(holdReply)
}

// waitWhile reports whether the link outlived the hold. It calls held with proxy.mu locked.
func (l *link) waitWhile(held func() bool) bool {
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	for l.ctx.Err() == nil && held() {
		l.proxy.changed.Wait()
	}
	return l.ctx.Err() == nil
}
