package master

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// addressSource is a master that is a plain address.
func addressSource(options redis.Options, borrowed redis.UniversalClient) Source {
	return Source{Name: options.Addr, open: func(m *Master) topology {
		m.HostName = isHostName(options.Addr)
		dial := m.baseDialer(options)
		connect := func() connection {
			return m.newConnection(options, dial, func() (string, error) { return options.Addr, nil })
		}
		return (&single{master: m, connect: connect, named: newPeers(m, nil)}).open(borrowed)
	}}
}

// isHostName reports whether DNS may lead an address to different servers for different clients.
func isHostName(addr string) bool {
	host, _, _ := net.SplitHostPort(addr) // a socket's path has none
	_, notIP := netip.ParseAddr(host)
	return notIP != nil && host != "" && !strings.EqualFold(host, "localhost")
}

// connection is a client that dials wherever its master is at that moment.
type connection struct {
	*redis.Client
	last *atomic.Pointer[dialled] // never nil
	// aim is the address that the last dial was for, whatever came of it. It is nil if none was located.
	aim *atomic.Pointer[string]
}

// dialled is what a dial has shown. All of it is empty until the master has been located.
type dialled struct {
	addr       string // as the master was located; set only if the dial succeeded
	peer       string // the IP address and port that it led to, if known
	unresolved bool   // DNS gave no answer
}

func describeDial(addr string, conn net.Conn, err error) *dialled {
	if err == nil {
		return &dialled{addr: addr, peer: fmt.Sprint(conn.RemoteAddr())} // a custom connection may have none
	}
	var d dialled
	_, d.unresolved = errors.AsType[*net.DNSError](err)
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Addr != nil {
		d.peer = failed.Addr.String()
	}
	return &d
}

// newConnection does no I/O. Locating the master has a timeout of its own, and so has the dial.
func (m *Master) newConnection(options redis.Options, dial dialFunc, locate func() (addr string, err error)) connection {
	last, aim := new(atomic.Pointer[dialled]), new(atomic.Pointer[string])
	last.Store(&dialled{})
	options.Dialer = func(_ context.Context, network, _ string) (net.Conn, error) {
		addr, err := locate()
		if err != nil {
			aim.Store(nil)
			return nil, err
		}
		aim.Store(&addr)
		conn, err := dial(m.Ctx, network, addr)
		last.Store(describeDial(addr, conn, err))
		return conn, err
	}
	return connection{m.connect(options, options.Addr, redis.NewClient), last, aim}
}

func (c connection) hangUp() { _ = c.Close() } // fails only the second time
