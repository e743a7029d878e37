package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/cache"
	"github.com/quorate/quorate/redlock/elect"
	"github.com/quorate/quorate/redlock/redlockotel"
)

const (
	stampedeClients, stampedeReaders = 5, 1000
	cacheLoadTime                    = 20 * time.Millisecond
	bareGet                          = "bare GET, SET on a miss"
)

func cacheWorkloads() []workload {
	readers := on(five,
		locks.Library{Name: "cache", Connect: locks.Quorate.Connect},
		locks.Library{Name: bareGet, Connect: locks.Quorate.Connect})
	observed := on(five, locks.Quorate,
		withTelemetry("redlockotel, metrics", sdktrace.NeverSample()),
		withTelemetry("redlockotel, metrics and spans", sdktrace.AlwaysSample()))
	return inGroup("recipes",
		workload{name: "cache-hit", about: "one goroutine reads a cached value of 100 bytes", entrants: readers, run: cacheHits},
		workload{name: "cache-stampede", about: "1,000 readers on 5 clients miss one key; a load takes 20 ms", entrants: readers, run: stampede},
		workload{name: "elect", about: "from Resign to the start of another client's term", entrants: on(five, locks.Quorate), run: changeOver},
		workload{name: "otel-alone", about: "one goroutine, a new name each cycle; the SDK, with no exporter", entrants: observed, run: alone.run},
		workload{name: "otel-crowd", about: "64 goroutines, a new name each cycle; the SDK, with no exporter", entrants: observed, run: crowd.run})
}

// cacheReader is one process's way to read through a cache on the first master.
type cacheReader func(ctx context.Context, key string, load cache.Loader) ([]byte, error)

// withReaders runs measure on n readers with connections of their own.
func (t *trial) withReaders(ctx context.Context, n int, measure func([]cacheReader) error) error {
	clients, err := t.connect(ctx, n)
	if err != nil {
		return err
	}
	var readers []cacheReader
	for _, client := range clients {
		rdb := redis.NewClient(&redis.Options{Addr: t.servers.Addrs[0]})
		defer rdb.Close()
		c, err := cache.New(locks.Unwrap(client), rdb, time.Minute)
		if err != nil {
			return err
		}
		read := c.Get
		if t.Name == bareGet {
			read = bareReader(rdb)
		}
		readers = append(readers, read)
	}
	return measure(readers)
}

func bareReader(rdb *redis.Client) cacheReader {
	return func(ctx context.Context, key string, load cache.Loader) ([]byte, error) {
		value, err := rdb.Get(ctx, key).Bytes()
		if !errors.Is(err, redis.Nil) {
			return value, err
		}
		if value, err = load(ctx); err != nil {
			return nil, err
		}
		return value, rdb.Set(ctx, key, value, time.Minute).Err()
	}
}

func cacheHits(ctx context.Context, t *trial) error {
	return t.withReaders(ctx, 1, func(readers []cacheReader) error {
		key, load := t.prefix+"value", func(context.Context) ([]byte, error) { return make([]byte, 100), nil }
		t.recordRate(ctx, metric{"hits/s", false}, 1, func(_, _ int) error {
			_, err := readers[0](ctx, key, load)
			return err
		})
		return nil
	})
}

func stampede(ctx context.Context, t *trial) error {
	var loads atomic.Int64
	load := func(context.Context) ([]byte, error) {
		loads.Add(1)
		time.Sleep(cacheLoadTime)
		return make([]byte, 100), nil
	}
	return t.withReaders(ctx, stampedeClients, func(readers []cacheReader) error {
		var times []time.Duration
		for end := time.Now().Add(t.length); time.Now().Before(end); {
			key, began := t.prefix+"value:"+strconv.Itoa(len(times)), time.Now()
			var herd errgroup.Group
			for i := range stampedeReaders {
				herd.Go(func() error {
					_, err := readers[i%len(readers)](ctx, key, load)
					return err
				})
			}
			if err := herd.Wait(); err != nil {
				return err
			}
			times = append(times, time.Since(began))
		}
		t.record(metric{"loads per miss", true}, float64(loads.Load())/float64(len(times)))
		t.record(metric{"ms until all were served", true}, millis(median(times)))
		return nil
	})
}

// changeOver has two candidates each lead for long enough that the other is waiting.
func changeOver(ctx context.Context, t *trial) error {
	clients, err := t.connect(ctx, 2)
	if err != nil {
		return err
	}
	var resigned time.Time // it and times are guarded by the leadership
	var times []time.Duration
	var candidates errgroup.Group
	end := time.Now().Add(t.length)
	for _, client := range clients {
		elector := elect.New(locks.Unwrap(client), t.prefix+"leader")
		candidates.Go(func() error {
			return elector.Run(ctx, func(context.Context) error {
				if !resigned.IsZero() {
					times = append(times, time.Since(resigned))
				}
				time.Sleep(10 * time.Millisecond)
				if resigned = time.Now(); resigned.Before(end) {
					elector.Resign()
				}
				return nil
			})
		})
	}
	err = candidates.Wait()
	t.record(metric{"change-over µs", true}, micros(median(times)))
	return err
}

func withTelemetry(name string, sampler sdktrace.Sampler) locks.Library {
	return locks.Library{Name: name, Connect: func(ctx context.Context, addrs []string) (locks.Client, error) {
		observer, err := redlockotel.New(
			redlockotel.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler))),
			redlockotel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))))
		if err != nil {
			return nil, fmt.Errorf("making the observer: %w", err)
		}
		client, err := redlock.Dial(ctx, addrs, redlock.WithObserver(observer))
		return observedClient{client}, err
	}}
}

type observedClient struct{ *redlock.Client }

func (c observedClient) Lock(ctx context.Context, name string) (locks.Held, error) {
	return c.Client.Lock(ctx, name)
}
