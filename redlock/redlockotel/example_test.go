package redlockotel_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/redlockotel"
)

func Example() {
	ctx := context.Background()
	masters, stop := rig.ExampleMasters(1)
	defer stop()
	addrs, spans := testbed.Addrs(masters), tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	observer, err := redlockotel.New(redlockotel.WithTracerProvider(tracers))
	if err != nil {
		log.Fatal(err)
	}
	defer observer.Close()
	client, err := redlock.Dial(ctx, addrs, redlock.WithObserver(observer))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	fmt.Println(client.Do(ctx, "report", func(context.Context) error { return nil }))
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// <nil>
	// redlock.wait
	// redlock.hold
}
