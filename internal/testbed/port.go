package testbed

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// These lie below the default ephemeral range of Linux, macOS and Windows, so
// no outgoing connection takes a node's port while the node is down.
const (
	firstPort = 10000
	portCount = 22000
)

// A Port is a loopback TCP port that no other user of this package will pick.
//
// The reservation is a UDP socket with the same number: every process sees it,
// it leaves the TCP port free, and it ends with its owner.
type Port struct {
	number int
	hold   net.PacketConn
}

// ReservePort picks a free port and reserves it until Close.
func ReservePort() (*Port, error) {
	var err error
	for range 200 {
		p := &Port{number: firstPort + rand.IntN(portCount)}
		if p.hold, err = net.ListenPacket("udp", p.Addr()); err != nil {
			continue
		}
		// Probe by dialling: a trial listener could linger in a child being forked.
		conn, refused := net.Dial("tcp", p.Addr())
		if refused != nil {
			return p, nil
		}
		_, _ = conn.Close(), p.Close()
		err = fmt.Errorf("%s is in use", p.Addr())
	}
	return nil, fmt.Errorf("no free loopback port: %w", err)
}

// String is the port's number.
func (p *Port) String() string { return strconv.Itoa(p.number) }

// Addr is 127.0.0.1:port.
func (p *Port) Addr() string { return net.JoinHostPort(loopback, p.String()) }

// Close ends the reservation.
func (p *Port) Close() error { return p.hold.Close() }
