// Command shop is an order service that runs in any number of copies. It sells a limited stock and
// never more than there is, one copy leads, and a newsletter goes out once a day.
//
//	go run ./examples/shop -masters "host1:6379 host2:6379 host3:6379" -store redis://host4:6379
//	curl localhost:8080/ready
//	curl -X PUT localhost:8080/stock/lamp -d count=100
//	curl -X POST localhost:8080/buy/lamp
//	curl localhost:8080/metrics
//
// This file starts and stops it, orders.go has the fenced write, background.go the leader and the
// job, and health.go readiness and metrics. It checks no identity, so put your own authentication before it.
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
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/redlockotel"
)

type config struct {
	listen    string
	masters   []string
	store     string
	maxTTL    time.Duration
	mailEvery time.Duration
}

// shop is one copy of the service.
type shop struct {
	locks    *redlock.Client // one for the whole process
	store    *redis.Client
	metrics  *metric.ManualReader
	patience time.Duration // how long a customer waits for the lock
	opened   atomic.Bool   // the masters have been ready
}

func main() {
	c := config{maxTTL: redlock.DefaultMaxTTL, mailEvery: 24 * time.Hour}
	flag.StringVar(&c.listen, "listen", "localhost:8080", "the address to serve on")
	masters := flag.String("masters", "", "the lock's Redis masters, separated by spaces")
	flag.StringVar(&c.store, "store", "", "the redis:// URL of the server that keeps the stock")
	flag.Parse()
	c.masters = strings.Fields(*masters) // the URL of a Sentinel group has commas of its own

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, c)
	stop()
	if err != nil {
		slog.Error("the shop stopped", "error", err)
		os.Exit(1)
	}
}

// run serves until ctx ends, and then lets the work that is under way finish.
func run(ctx context.Context, c config) error {
	options, err := redis.ParseURL(c.store)
	if err != nil { // which may quote the password
		return errors.New("-store must be a URL such as redis://host:6379")
	}
	store := redis.NewClient(options)
	defer store.Close()

	// Put your own exporter, such as Prometheus's, in the place of this reader.
	metrics := metric.NewManualReader()
	observer, err := redlockotel.New(redlockotel.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(metrics))))
	if err != nil {
		return err
	}
	defer observer.Close()

	// Dial asks no master, so the shop starts even while they are down or in quarantine.
	locks, err := redlock.Dial(ctx, c.masters, redlock.WithMaxTTL(c.maxTTL), redlock.WithObserver(observer))
	if err != nil {
		return err
	}
	defer locks.Close()

	listener, err := net.Listen("tcp", c.listen)
	if err != nil {
		return err
	}
	slog.Info("the shop is listening", "addr", listener.Addr())
	s := &shop{locks: locks, store: store, metrics: metrics, patience: 2 * time.Second}
	server := &http.Server{Handler: s.routes(), ReadTimeout: 5 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	// The signal must not cancel a job halfway. These two end when the client shuts down.
	work := context.WithoutCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { s.campaign(work, listener.Addr().String()) })
	background.Go(func() { s.mailEvery(work, c.mailEvery) })

	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return errors.Join(err, shutDown(server, locks))
}

// shutDown stops the server first, as the requests under way may still need locks. The grace is
// below the 30 s that Kubernetes allows by default.
func shutDown(server *http.Server, locks *redlock.Client) error {
	grace, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	return errors.Join(server.Shutdown(grace), locks.Shutdown(grace))
}

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /buy/{item}", s.buy)
	mux.HandleFunc("PUT /stock/{item}", s.setStock)
	mux.HandleFunc("GET /ready", s.ready)
	mux.HandleFunc("GET /metrics", s.showMetrics)
	return mux
}
