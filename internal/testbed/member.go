package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync"
)

// Only Linux has all of 127/8 on loopback without set-up.
const canPartition = runtime.GOOS == "linux"

// A Member is a server of a SentinelGroup or a Cluster.
//
// It announces the address of a proxy, so peers and clients that discover it come
// through there. It connects out from a loopback address of its own, which lets
// every proxy tell who is calling, and so which side of a partition they are on.
// Addr and Admin bypass all this.
type Member struct {
	*Process
	// Front is the announced proxy. Its faults hit peers and clients alike.
	Front *Proxy

	source  netip.Addr
	proxies []*Proxy // Front, and the cluster bus's
	busPort *Port
}

// Dial connects as if from the member's machine, and so shares its side of any
// partition. It fits the Dialer option of go-redis.
func (m *Member) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: m.source.AsSlice()}}
	return dialer.DialContext(ctx, network, addr)
}

// Close stops the server and its proxies.
func (m *Member) Close() error {
	var err error
	if m.Process != nil {
		err = m.Process.Close()
	}
	if m.busPort != nil {
		_ = m.busPort.Close() // fails only on a second Close
	}
	return errors.Join(err, CloseAll(m.proxies))
}

func (m *Member) addProxy(target string) (*Proxy, error) {
	proxy, err := NewProxy(target)
	if err == nil {
		m.proxies = append(m.proxies, proxy)
	}
	return proxy, err
}

// A topology owns members, and the partition between them.
type topology struct {
	mu      sync.Mutex
	members []*Member
}

// startMember starts a server with the options that configure returns.
func (t *topology) startMember(configure func(*Member) ([]Option, error)) (*Member, error) {
	m := t.AddHost()
	var err error
	if m.Front, err = m.addProxy(""); err != nil {
		return nil, err
	}
	opts, err := configure(m)
	if err != nil {
		return nil, err
	}
	// Protected mode would refuse peers from loopback addresses other than 127.0.0.1.
	own := WithArgs("--bind-source-addr", m.source.String(), "--protected-mode", "no")
	if m.Process, err = Start(append([]Option{own}, opts...)...); err != nil {
		return nil, err
	}
	target := m.Addr()
	if newSettings(opts).issuer != nil {
		target = m.TLSAddr()
	}
	m.Front.Retarget(target)
	return m, nil
}

// Partition silences all traffic between the given members and the others, in
// place of any earlier partition. Ordinary clients still reach both sides; one that
// connects with Member.Dial reaches only that member's. It needs Linux.
func (t *topology) Partition(side ...*Member) error {
	if !canPartition {
		return fmt.Errorf("a partition needs Linux's loopback addresses: %w", errors.ErrUnsupported)
	}
	t.split(side)
	return nil
}

// Rejoin ends the partition. Traffic that it held arrives late.
func (t *topology) Rejoin() { t.split(nil) }

func (t *topology) split(side []*Member) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.members {
		silenced := map[netip.Addr]bool{}
		for _, other := range t.members {
			silenced[other.source] = slices.Contains(side, m) != slices.Contains(side, other)
		}
		for _, proxy := range m.proxies {
			proxy.update(func() { proxy.faults.silenced = silenced })
		}
	}
}

// Close stops every member.
func (t *topology) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return CloseAll(t.members)
}

// FrontAddrs lists the announced addresses of members.
func FrontAddrs(members []*Member) []string {
	addrs := make([]string, len(members))
	for i, m := range members {
		addrs[i] = m.Front.Addr()
	}
	return addrs
}

func announcedAt(members []*Member, addr string) (*Member, error) {
	if i := slices.Index(FrontAddrs(members), addr); i >= 0 {
		return members[i], nil
	}
	return nil, fmt.Errorf("no member announces %q", addr)
}

// AddHost returns a machine with no server, for a client to Dial from. Partition
// can put it on either side.
func (t *topology) AddHost() *Member {
	m := &Member{source: netip.MustParseAddr(loopback)}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.members = append(t.members, m)
	if n := len(t.members); canPartition {
		m.source = netip.AddrFrom4([4]byte{127, 1, byte(n >> 8), byte(n)})
	}
	return m
}

// follows returns nil if m is a replica in sync with master.
func (m *Member) follows(ctx context.Context, master *Member) error {
	info, err := m.Admin().InfoMap(ctx, "replication").Result()
	if state := info["Replication"]; err == nil &&
		(state["master_port"] != master.Front.port.String() || state["master_link_status"] != "up") {
		return fmt.Errorf("%s does not follow %s: %v", m.Addr(), master.Front.Addr(), state)
	}
	return err
}

func awaitReplica(ctx context.Context, members []*Member, master *Member) (replica *Member, err error) {
	err = Await(ctx, func() error {
		for _, m := range members {
			if m.follows(ctx, master) == nil {
				replica = m
				return nil
			}
		}
		return fmt.Errorf("%s has no replica in sync", master.Addr())
	})
	return replica, err
}
