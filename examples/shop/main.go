// Command shop is an HTTP service that sells a limited stock from any number of
// processes, and never more than there is.
//
//	go run ./examples/shop -masters host1:6379,host2:6379,host3:6379 -store redis://host4:6379
//	curl -X PUT localhost:8080/stock/lamp -d count=100
//	curl -X POST localhost:8080/buy/lamp
//
// It checks no identity, so put your own authentication before it.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/redlock"
)

func main() {
	addr := flag.String("listen", "localhost:8080", "the address to serve on")
	masters := flag.String("masters", "", "the lock's Redis masters, separated by commas")
	store := flag.String("store", "", "the redis:// URL of the server that keeps the stock")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *addr, strings.Split(*masters, ","), *store)
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		slog.Error("the shop stopped", "error", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, addr string, masters []string, storeURL string) error {
	options, err := redis.ParseURL(storeURL)
	if err != nil { // which may quote the password
		return errors.New("-store must be a URL such as redis://host:6379")
	}
	store := redis.NewClient(options)
	defer store.Close()

	locks, err := redlock.Dial(ctx, masters)
	if err != nil {
		return err
	}
	defer locks.Close()
	// New masters vote only after a quarantine. Wait here, so that no customer has to.
	if err := locks.Ready(ctx); err != nil {
		return err
	}

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	slog.Info("the shop is open", "addr", listener.Addr())
	return serve(ctx, listener, (&shop{locks: locks, store: store, patience: 2 * time.Second}).routes())
}

// serve returns once ctx has ended and the requests under way are answered.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: 5 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return server.Shutdown(grace)
}
