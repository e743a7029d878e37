package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// groupAge is how long the servers of a new Group have run. A server gives its uptime in
// whole seconds, so a client cannot tell a younger replica from one that has restarted.
const groupAge = 2100 * time.Millisecond

// A Group is a primary and its replicas, with nothing that would fail them over.
type Group struct {
	Primary  *Process
	Replicas []*Process
	// Links has the proxy through which each replica follows the primary.
	Links []*Proxy
}

// StartGroup returns once every replica answers WAIT, and has run for two seconds.
func StartGroup(ctx context.Context, replicas int, opts ...Option) (*Group, error) {
	servers, err := StartN(1+replicas, opts...)
	if err != nil {
		return nil, err
	}
	aged := time.Now().Add(groupAge)
	g := &Group{Primary: servers[0], Replicas: servers[1:]}
	if err := g.link(ctx); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	time.Sleep(time.Until(aged))
	return g, nil
}

func (g *Group) link(ctx context.Context) error {
	for _, replica := range g.Replicas {
		link, err := NewProxy(g.Primary.Addr())
		if err != nil {
			return err
		}
		g.Links = append(g.Links, link)
		if err := ReplicaOf(ctx, replica, link); err != nil {
			return err
		}
	}
	return AwaitAnswers(ctx, g.Primary, len(g.Replicas))
}

// Isolate silences the primary's links to all its replicas. It goes on listing them.
func (g *Group) Isolate() {
	for _, link := range g.Links {
		link.Blackhole()
	}
}

// Elect promotes the first replica, and has the others follow it. The primary is not told.
func (g *Group) Elect(ctx context.Context) (heir *Process, err error) {
	heir = g.Replicas[0]
	if err := Promote(ctx, heir); err != nil {
		return nil, err
	}
	for _, replica := range g.Replicas[1:] {
		if err := ReplicaOf(ctx, replica, heir); err != nil {
			return nil, err
		}
	}
	return heir, nil
}

// Close stops the servers and their links.
func (g *Group) Close() error {
	return errors.Join(g.Primary.Close(), CloseAll(g.Replicas), CloseAll(g.Links))
}

// AwaitAnswers waits until n replicas acknowledge all that primary has written so far.
func AwaitAnswers(ctx context.Context, primary Node, n int) error {
	return Await(ctx, func() error {
		// A published message moves the connection's offset, and leaves no key.
		pipe := primary.Admin().Pipeline()
		pipe.Eval(ctx, "return redis.call('PUBLISH', 'testbed:answers', '')", nil)
		wait := pipe.Do(ctx, "WAIT", n, 100)
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		if answers, _ := wait.Int(); answers < n {
			return fmt.Errorf("%d replicas answer %s, want %d", answers, primary.Addr(), n)
		}
		return nil
	})
}

// HandOver swaps the roles of primary and replica by FAILOVER, and waits until the old
// primary follows the new one. The replica is given at the address that it announces.
func HandOver(ctx context.Context, primary Node, replica Peer) error {
	host, port, err := net.SplitHostPort(replica.PeerAddr())
	if err != nil {
		return err
	}
	// It is refused until the primary takes the replica to be online.
	if err := Await(ctx, func() error { return primary.Admin().Do(ctx, "FAILOVER", "TO", host, port).Err() }); err != nil {
		return err
	}
	return awaitInfo(ctx, primary, "replication", "master_link_status", "up")
}
