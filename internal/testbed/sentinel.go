package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// SentinelMasterName is the name under which a SentinelGroup is monitored.
const SentinelMasterName = "quorate"

const (
	sentinelCount  = 3
	sentinelQuorum = 2
	sentinelConfig = `sentinel announce-ip 127.0.0.1
sentinel announce-port %[1]s
sentinel monitor %[2]s 127.0.0.1 %[3]s %[4]d
sentinel down-after-milliseconds %[2]s 1000
sentinel failover-timeout %[2]s 2000
`
)

// A SentinelGroup is a master, its replicas and three Sentinels, which fail over
// after a second of silence.
type SentinelGroup struct {
	topology
	// Servers holds the first master, then the first replicas.
	Servers   []*Member
	Sentinels []*Member

	sentinelOpts []Option
}

// StartSentinelGroup returns once the group could fail over. The options apply
// to the master and the replicas, but for those in ForSentinels.
func StartSentinelGroup(ctx context.Context, replicas int, opts ...Option) (*SentinelGroup, error) {
	g := &SentinelGroup{sentinelOpts: newSettings(opts).sentinels}
	if err := g.start(ctx, replicas, opts); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func (g *SentinelGroup) start(ctx context.Context, replicas int, opts []Option) (err error) {
	g.Servers, err = StartAll(1+replicas, func() (*Member, error) {
		return g.startMember(func(m *Member) ([]Option, error) {
			announce := WithArgs("--replica-announce-ip", loopback, "--replica-announce-port", m.Front.port.String())
			return append([]Option{announce}, opts...), nil
		})
	})
	if err != nil {
		return err
	}
	master := g.Servers[0]
	for _, replica := range g.Servers[1:] {
		if err := ReplicaOf(ctx, replica, master.Front); err != nil {
			return err
		}
		if err := AwaitReplicated(ctx, master, replica); err != nil {
			return err
		}
	}
	g.Sentinels, err = StartAll(sentinelCount, func() (*Member, error) { return g.startSentinel(master) })
	if err != nil {
		return err
	}
	for _, sentinel := range g.Sentinels {
		if err := Await(ctx, func() error { return knowsGroup(ctx, sentinel, replicas) }); err != nil {
			return err
		}
	}
	return nil
}

func (g *SentinelGroup) startSentinel(master *Member) (*Member, error) {
	return g.startMember(func(m *Member) ([]Option, error) {
		config := fmt.Sprintf(sentinelConfig, m.Front.port, SentinelMasterName, master.Front.port, sentinelQuorum)
		if password := master.Admin().Options().Password; password != "" {
			config += fmt.Sprintf("sentinel auth-pass %s %q\n", SentinelMasterName, password)
		}
		return append(slices.Clip(g.sentinelOpts), WithArgs("--sentinel"), func(s *settings) { s.config = config }), nil
	})
}

// ReplaceSentinel kills a Sentinel, and starts another at a new address. It returns
// once the others know the new one, and remember the old one as down.
func (g *SentinelGroup) ReplaceSentinel(ctx context.Context, index int) error {
	master, err := g.Master(ctx)
	if err != nil {
		return err
	}
	old := g.Sentinels[index]
	if err := old.Kill(); err != nil {
		return err
	}
	added, err := g.startSentinel(master)
	if err != nil {
		return err
	}
	g.Sentinels[index] = added
	for _, sentinel := range g.Sentinels {
		err := Await(ctx, func() error {
			if sentinel == added {
				return knowsGroup(ctx, sentinel, 0)
			}
			return errors.Join(knowsSentinel(ctx, sentinel, old, "s_down"), knowsSentinel(ctx, sentinel, added, "sentinel"))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func knowsSentinel(ctx context.Context, sentinel, other *Member, flag string) error {
	cmd := redis.NewMapStringStringSliceCmd(ctx, "SENTINEL", "sentinels", SentinelMasterName)
	if err := sentinel.Admin().Process(ctx, cmd); err != nil {
		return err
	}
	for _, known := range cmd.Val() {
		if known["port"] == other.Front.port.String() && strings.Contains(known["flags"], flag) {
			return nil
		}
	}
	return fmt.Errorf("sentinel %s does not know %s as %s", sentinel.Addr(), other.Front.Addr(), flag)
}

// Monitor has every Sentinel drop the master, and watch server under its name.
func (g *SentinelGroup) Monitor(ctx context.Context, server Peer) error {
	host, port, err := net.SplitHostPort(server.PeerAddr())
	if err != nil {
		return err
	}
	for _, sentinel := range g.Sentinels {
		removed := sentinel.Admin().Do(ctx, "SENTINEL", "REMOVE", SentinelMasterName)
		added := sentinel.Admin().Do(ctx, "SENTINEL", "MONITOR", SentinelMasterName, host, port, sentinelQuorum)
		if err := errors.Join(removed.Err(), added.Err()); err != nil {
			return err
		}
	}
	return nil
}

func knowsGroup(ctx context.Context, sentinel *Member, replicas int) error {
	for role, want := range map[string]int{"sentinels": sentinelCount - 1, "replicas": replicas} {
		cmd := redis.NewMapStringStringSliceCmd(ctx, "SENTINEL", role, SentinelMasterName)
		if err := sentinel.Admin().Process(ctx, cmd); err != nil {
			return err
		}
		healthy := slices.DeleteFunc(cmd.Val(), func(peer map[string]string) bool {
			return strings.Contains(peer["flags"], ",") || peer["master-link-status"] == "err"
		})
		if len(healthy) < want {
			return fmt.Errorf("sentinel %s knows %d healthy %s, want %d", sentinel.Addr(), len(healthy), role, want)
		}
	}
	return nil
}

// Master returns the server that a majority of the Sentinels name.
// A paused Sentinel delays it until ctx ends.
func (g *SentinelGroup) Master(ctx context.Context) (*Member, error) {
	votes := map[string]int{}
	for _, sentinel := range g.Sentinels {
		named, err := sentinel.Admin().Do(ctx, "SENTINEL", "get-master-addr-by-name", SentinelMasterName).StringSlice()
		if err != nil {
			continue
		}
		addr := net.JoinHostPort(named[0], named[1])
		if votes[addr]++; votes[addr] == sentinelQuorum {
			return announcedAt(g.Servers, addr)
		}
	}
	return nil, fmt.Errorf("no majority of Sentinels names one master: %v", votes)
}

// AwaitFailover waits until the Sentinels name a master other than old, and returns it.
func (g *SentinelGroup) AwaitFailover(ctx context.Context, old *Member) (*Member, error) {
	return awaitSuccessor(ctx, old, func() (*Member, error) { return g.Master(ctx) })
}

func awaitSuccessor(ctx context.Context, old *Member, current func() (*Member, error)) (next *Member, err error) {
	err = Await(ctx, func() (err error) {
		if next, err = current(); err == nil && next == old {
			err = fmt.Errorf("%s is still the master", old.Addr())
		}
		return err
	})
	return next, err
}
