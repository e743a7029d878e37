package testbed

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"
)

// A Proxy carries one link, from a client or a replica to a master, and injects
// faults into it. Faults add up, may be switched at any time, and last until Heal.
type Proxy struct {
	port     *Port
	listener *net.TCPListener
	workers  sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond // broadcast whenever held traffic may have to move
	target  string
	faults  faults
	links   map[*link]struct{}
	closed  bool
}

// faults is healthy at its zero value.
type faults struct {
	cut          bool
	holdRequests bool
	holdReplies  bool
	dropReplies  bool
	oneWayDelay  time.Duration
	traps        []*Trap             // armed and not yet sprung
	silenced     map[netip.Addr]bool // sources on the far side of a partition
}

// NewProxy listens on a loopback port of its own, and forwards to target.
func NewProxy(target string) (*Proxy, error) {
	port, err := ReservePort()
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort(port.Addr())))
	if err != nil {
		return nil, errors.Join(err, port.Close())
	}
	p := &Proxy{port: port, listener: listener, target: target, links: map[*link]struct{}{}}
	p.changed.L = &p.mu
	p.workers.Go(p.accept)
	return p, nil
}

// Addr is the address to give to the client.
func (p *Proxy) Addr() string { return p.port.Addr() }

// PeerAddr lets a Process replicate through the proxy.
func (p *Proxy) PeerAddr() string { return p.Addr() }

// Cut closes every connection, losing what it held, and resets new ones at once.
func (p *Proxy) Cut() {
	p.update(func() {
		p.faults.cut = true
		for l := range p.links {
			l.abort()
		}
	})
}

// Blackhole accepts connections and passes nothing either way, not even a close.
// As with TCP after an outage, Heal delivers the traffic late; Cut first to lose it.
func (p *Proxy) Blackhole() {
	p.update(func() { p.faults.holdRequests, p.faults.holdReplies = true, true })
}

// Delay adds d to each round trip, half each way, without limiting throughput.
func (p *Proxy) Delay(d time.Duration) { p.update(func() { p.faults.oneWayDelay = d / 2 }) }

// DropReplies lets requests arrive, and closes a connection in place of its next
// reply. A new connection loses its handshake; DropReplyTo aims at one request.
func (p *Proxy) DropReplies() { p.update(func() { p.faults.dropReplies = true }) }

// HoldRequests keeps requests back until Release or Heal. They are delivered
// then even if the client has long closed its connection.
func (p *Proxy) HoldRequests() { p.update(func() { p.faults.holdRequests = true }) }

// HoldReplies lets requests arrive, and keeps replies back until Release or Heal.
func (p *Proxy) HoldReplies() { p.update(func() { p.faults.holdReplies = true }) }

// Release delivers all held traffic and stops holding. Other faults stay.
func (p *Proxy) Release() { p.update(p.release) }

// Retarget sends new connections to addr. Open ones stay where they are.
func (p *Proxy) Retarget(addr string) { p.update(func() { p.target = addr }) }

// Switch sends new connections to addr, and closes the open ones.
func (p *Proxy) Switch(addr string) {
	p.update(func() {
		p.target = addr
		for l := range p.links {
			l.abort()
		}
	})
}

// Heal ends every fault, disarms every Trap, and delivers held traffic.
// It does not undo Retarget.
func (p *Proxy) Heal() {
	p.update(func() {
		p.release()
		p.faults = faults{}
	})
}

// Close closes every connection, and waits for the proxy's goroutines.
func (p *Proxy) Close() error {
	var err error
	p.update(func() {
		if !p.closed {
			p.closed = true
			err = errors.Join(p.listener.Close(), p.port.Close())
		}
	})
	p.Cut()
	p.workers.Wait()
	return err
}

func (p *Proxy) release() {
	p.faults.holdRequests, p.faults.holdReplies = false, false
	for l := range p.links {
		l.trapped = nil
	}
}

func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(pollInterval) // out of descriptors, until some link ends
		default:
			p.admit(client)
		}
	}
}

func (p *Proxy) admit(client *net.TCPConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.faults.cut || len(p.links) >= maxLinks {
		_, _ = client.SetLinger(0), client.Close()
		return
	}
	l := newLink(p, client)
	p.links[l] = struct{}{}
	p.workers.Go(l.run)
}
