package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
)

// AwaitSettled waits until all the Sentinels name one healthy master, and the other
// servers are in sync with it. It points strays at that master, which the Sentinels
// would do only after eight seconds or more.
func (g *SentinelGroup) AwaitSettled(ctx context.Context) error {
	return Await(ctx, func() error {
		for _, server := range g.Servers {
			// The role is read first: a promotion that it shows is known to a Sentinel.
			role, err := Info(ctx, server, "replication", "role")
			if err != nil {
				return err
			}
			master, err := g.undisputedMaster(ctx)
			if err != nil {
				return err
			}
			if err := server.fallIn(ctx, role, master); err != nil {
				return err
			}
		}
		return nil
	})
}

// fallIn returns nil if m has its place under master, and else moves it there.
func (m *Member) fallIn(ctx context.Context, role string, master *Member) error {
	if m == master {
		if role != "master" {
			return fmt.Errorf("the Sentinels name %s, which is a replica", m.Addr())
		}
		return nil
	}
	stray := m.follows(ctx, master)
	if stray != nil {
		// This changes nothing on a replica that is only catching up.
		if err := m.Admin().Do(ctx, "REPLICAOF", loopback, master.Front.port.String()).Err(); err != nil {
			return err
		}
	}
	return stray
}

func (g *SentinelGroup) undisputedMaster(ctx context.Context) (*Member, error) {
	var named string
	for _, sentinel := range g.Sentinels {
		cmd := redis.NewMapStringStringCmd(ctx, "SENTINEL", "master", SentinelMasterName)
		if err := sentinel.Admin().Process(ctx, cmd); err != nil {
			return nil, err
		}
		state := cmd.Val()
		addr := net.JoinHostPort(state["ip"], state["port"])
		if state["flags"] != "master" || named != "" && addr != named {
			return nil, fmt.Errorf("sentinel %s names %s as %q, the one before it %q", sentinel.Addr(), addr, state["flags"], named)
		}
		named = addr
	}
	return announcedAt(g.Servers, named)
}

// Replica returns a server that is in sync with master.
func (g *SentinelGroup) Replica(ctx context.Context, master *Member) (*Member, error) {
	return awaitReplica(ctx, g.Servers, master)
}

// FailoverOnShutdown replaces master as the hook of Bitnami's charts does: it pauses writes,
// fails over, and stops the server as soon as the Sentinels name another.
func (g *SentinelGroup) FailoverOnShutdown(ctx context.Context, master *Member) error {
	if err := master.Admin().Do(ctx, "CLIENT", "PAUSE", 22000, "WRITE").Err(); err != nil {
		return err
	}
	if err := g.Failover(ctx, master); err != nil {
		return err
	}
	return master.Terminate()
}

// FailoverCoordinated replaces master by Valkey 9's SENTINEL FAILOVER COORDINATED. On other
// servers it takes the same steps itself: FAILOVER, the end of every client's connection to
// both servers, and only then the Sentinels' announcement.
func (g *SentinelGroup) FailoverCoordinated(ctx context.Context, master *Member) error {
	replica, err := g.Replica(ctx, master)
	if err != nil {
		return err
	}
	native := true
	// It is refused until the Sentinel has seen a fit replica.
	err = Await(ctx, func() error {
		err := g.Sentinels[0].Admin().Do(ctx, "SENTINEL", "FAILOVER", SentinelMasterName, "COORDINATED").Err()
		if redis.HasErrorPrefix(err, "wrong number of arguments") {
			native = false
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if native {
		_, err := g.AwaitFailover(ctx, master)
		return err
	}
	if err := HandOver(ctx, master, replica.Front); err != nil {
		return err
	}
	if err := errors.Join(dropClients(ctx, master), dropClients(ctx, replica)); err != nil {
		return err
	}
	return g.Failover(ctx, master)
}

// dropClients closes the connections of a server's clients. Those of replication stay, and so do
// the Sentinels', which would otherwise spread the news seconds later than Valkey's do.
func dropClients(ctx context.Context, n Node) error {
	for _, kind := range []string{"normal", "pubsub"} {
		clients, err := n.Admin().Do(ctx, "CLIENT", "LIST", "TYPE", kind).Text()
		if err != nil {
			return err
		}
		for client := range strings.Lines(clients) {
			if strings.Contains(client, " name=sentinel-") {
				continue
			}
			id, _, _ := strings.Cut(strings.TrimPrefix(client, "id="), " ")
			if err := n.Admin().ClientKillByFilter(ctx, "ID", id).Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Failover replaces master by SENTINEL FAILOVER, and waits until a majority knows.
func (g *SentinelGroup) Failover(ctx context.Context, master *Member) error {
	// It is refused until the Sentinel has seen a fit replica, and while one is under way.
	return Await(ctx, func() error {
		if current, err := g.Master(ctx); err != nil || current != master {
			return err
		}
		if named, _ := g.undisputedMaster(ctx); named == master {
			if err := g.Sentinels[0].Admin().Do(ctx, "SENTINEL", "FAILOVER", SentinelMasterName).Err(); err != nil {
				return err
			}
		}
		return fmt.Errorf("%s is still the master", master.Addr())
	})
}
