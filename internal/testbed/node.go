package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	loopback = "127.0.0.1"
	// patience bounds every wait. It is generous because machines are loaded.
	patience     = 30 * time.Second
	pollInterval = 5 * time.Millisecond
)

// Memory says what a restarted node remembers.
type Memory int

const (
	// Empty discards the node's data, its snapshot included.
	Empty Memory = iota
	// FromSnapshot loads what the node last saved, which may be nothing.
	FromSnapshot
)

// A Peer is something that a replica can follow: a Node, or a Proxy to one.
type Peer interface {
	// PeerAddr is the address for other nodes of the same sort to connect to.
	PeerAddr() string
}

// A Node is one Redis server, run as a process or as a container.
// Its methods are safe for concurrent use and may be repeated.
type Node interface {
	Peer
	// Addr is 127.0.0.1:port, and stays the same across restarts.
	Addr() string
	// Admin is a client with full rights that bypasses every Proxy. The node owns it.
	Admin() *redis.Client
	// Kill ends the server with no chance to save, and waits until it is gone.
	Kill() error
	// Restart kills the server if it runs, starts it, and waits until it answers.
	// Settings made at run time, replication included, are forgotten.
	Restart(Memory) error
	// Pause freezes the server. Connections stay open, and nothing is answered.
	Pause() error
	// Resume thaws a paused server.
	Resume() error
	// Close kills the server and removes all that belongs to it.
	Close() error
}

// Snapshot saves the node's data for a later Restart(FromSnapshot).
func Snapshot(ctx context.Context, n Node) error {
	return n.Admin().Save(ctx).Err()
}

// Flush makes the node forget everything without restarting.
func Flush(ctx context.Context, n Node) error {
	return n.Admin().FlushAll(ctx).Err()
}

// ReplicaOf makes replica follow primary, and waits for the first sync.
func ReplicaOf(ctx context.Context, replica Node, primary Peer) error {
	host, port, err := net.SplitHostPort(primary.PeerAddr())
	if err != nil {
		return err
	}
	if err := replica.Admin().Do(ctx, "REPLICAOF", host, port).Err(); err != nil {
		return err
	}
	return awaitInfo(ctx, replica, "replication", "master_link_status", "up")
}

// AwaitReplicated waits until replica has all that primary has written so far.
func AwaitReplicated(ctx context.Context, primary, replica Node) error {
	// A published message travels behind the writes, and leaves no key.
	const channel = "testbed:replicated"
	sub := replica.Admin().Subscribe(ctx, channel)
	defer func() { _ = sub.Close() }()
	if _, err := sub.ReceiveTimeout(ctx, patience); err != nil {
		return err
	}
	if err := primary.Admin().Do(ctx, "EVAL", "return redis.call('PUBLISH', ARGV[1], '')", 0, channel).Err(); err != nil {
		return err
	}
	_, err := sub.ReceiveTimeout(ctx, patience)
	return err
}

// Promote turns a replica into a master.
func Promote(ctx context.Context, n Node) error {
	return n.Admin().Do(ctx, "REPLICAOF", "NO", "ONE").Err()
}

// Info returns one field of one section of the node's INFO, or "" if it is absent.
func Info(ctx context.Context, n Node, section, field string) (string, error) {
	text, err := n.Admin().Info(ctx, section).Result()
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value), nil
		}
	}
	return "", err
}

func awaitInfo(ctx context.Context, n Node, section, field, want string) error {
	return Await(ctx, func() error {
		got, err := Info(ctx, n, section, field)
		if err == nil && got != want {
			err = fmt.Errorf("%s has %s %q, want %q", n.Addr(), field, got, want)
		}
		return err
	})
}

// Await calls try until it returns nil, for at most 30 s or until ctx ends.
// On giving up it reports try's last error.
func Await(ctx context.Context, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting (%w): %w", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}

// NewAdmin returns a client fit for Node.Admin: it fails fast on a dead server,
// and honours deadlines on a frozen one.
func NewAdmin(addr, password string) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr:                  addr,
		Password:              password,
		Protocol:              2,
		DisableIdentity:       true,
		DialerRetries:         1,
		MaxRetries:            1, // for a connection that a restart has broken
		ReadTimeout:           patience,
		ContextTimeoutEnabled: true,
	})
}

// AwaitReady waits until the node has loaded its data and answers.
func AwaitReady(ctx context.Context, n Node) error {
	return Await(ctx, func() error {
		// Dial first, because go-redis logs each refusal and then backs off.
		conn, err := net.Dial("tcp", n.Addr())
		if err != nil {
			return err
		}
		_ = conn.Close()
		return n.Admin().Ping(ctx).Err()
	})
}

// Addrs lists the addresses of nodes or proxies.
func Addrs[T interface{ Addr() string }](items []T) []string {
	addrs := make([]string, len(items))
	for i, item := range items {
		addrs[i] = item.Addr()
	}
	return addrs
}

// StartAll calls start n times in parallel. If any fails, it closes the rest.
func StartAll[T io.Closer](n int, start func() (T, error)) ([]T, error) {
	items, errs := make([]T, n), make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { items[i], errs[i] = start() })
	}
	wg.Wait()
	err := errors.Join(errs...)
	if err == nil {
		return items, nil
	}
	for i, item := range items {
		if errs[i] == nil {
			err = errors.Join(err, item.Close())
		}
	}
	return nil, err
}

// CloseAll closes every item, in parallel.
func CloseAll[T io.Closer](items []T) error {
	errs := make([]error, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { errs[i] = item.Close() })
	}
	wg.Wait()
	return errors.Join(errs...)
}
