// Package driver turns JSON-RPC commands into calls of Quorate's public API. It is
// compiled against every version, so it may use only what the first release has.
package driver

import (
	"context"
	"io"
	"log/slog"
	"net/rpc"
	"net/rpc/jsonrpc"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/redlock"
)

// patience bounds each command, and each round.
const patience = 30 * time.Second

// None stands for a command's missing argument or reply.
type None struct{}

// Config is the argument of Open.
type Config struct {
	Masters []string
	MaxTTL  time.Duration
	Store   string // the address of the Redis for stocks, caches and fenced keys, if any
}

// Driver is one client. Open must return before any other command; those may overlap.
type Driver struct {
	client *redlock.Client
	store  *redis.Client

	mu     sync.Mutex
	leases []*redlock.Lease // by Lease.ID
}

// Serve runs the commands on conn until it ends.
func Serve(conn io.ReadWriteCloser) error {
	server := rpc.NewServer()
	if err := server.Register(&Driver{}); err != nil {
		return err
	}
	server.ServeCodec(jsonrpc.NewServerCodec(conn))
	return nil
}

// Open makes the client.
func (d *Driver) Open(config Config, _ *None) error {
	if config.Store != "" {
		d.store = redis.NewClient(&redis.Options{Addr: config.Store})
	}
	return run(func(ctx context.Context) (err error) {
		d.client, err = redlock.Dial(ctx, config.Masters, redlock.WithMaxTTL(config.MaxTTL),
			redlock.WithRoundTimeout(patience), redlock.WithLogger(slog.New(slog.DiscardHandler)))
		return err
	})
}

// Close closes the client, which ends the commands that wait for a lock.
func (d *Driver) Close(_ None, _ *None) error {
	if d.store != nil {
		defer d.store.Close()
	}
	return d.client.Close()
}

func run(command func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return encodeError(command(ctx))
}
