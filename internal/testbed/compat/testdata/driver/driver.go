// Package driver turns JSON-RPC commands into calls of Quorate's public API. It is
// compiled against every version, so it may use only what the first release has.
package driver

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/rpc"
	"net/rpc/jsonrpc"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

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
	// HostName, if set, is the address by which the client knows the one master. No resolver is asked.
	HostName string
}

// Driver is one client. Open must return before any other command; those may overlap.
type Driver struct {
	options  []redlock.Option
	client   *redlock.Client
	borrowed *redis.Client // the client of a host name, if any
	store    *redis.Client

	mu     sync.Mutex
	leases []*redlock.Lease // by Lease.ID
}

// Serve runs the commands on conn until it ends. The options are for what the first release lacks.
func Serve(conn io.ReadWriteCloser, options ...redlock.Option) error {
	server := rpc.NewServer()
	if err := server.Register(&Driver{options: options}); err != nil {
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
	options := append([]redlock.Option{
		redlock.WithMaxTTL(config.MaxTTL), redlock.WithRoundTimeout(patience), redlock.WithLogger(slog.New(slog.DiscardHandler)),
	}, d.options...)
	return run(func(ctx context.Context) (err error) {
		if config.HostName == "" {
			d.client, err = redlock.Dial(ctx, config.Masters, options...)
			return err
		}
		d.borrowed = clientOf(config.HostName, config.Masters[0])
		d.client, err = redlock.New([]redis.UniversalClient{d.borrowed}, options...)
		return err
	})
}

// clientOf returns a client of a host name that leads to addr.
func clientOf(hostName, addr string) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: hostName,
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
		// Or NewClient would resolve the name.
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

// Close closes the client, which ends the commands that wait for a lock.
func (d *Driver) Close(_ None, _ *None) error {
	if d.store != nil {
		defer d.store.Close()
	}
	if d.borrowed != nil {
		defer d.borrowed.Close()
	}
	return d.client.Close()
}

func run(command func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return encodeError(command(ctx))
}
