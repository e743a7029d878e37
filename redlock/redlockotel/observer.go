// Package redlockotel reports a redlock.Client to OpenTelemetry: a span for each
// wait and each hold, and metrics of waits, holds, losses and masters. Lock names
// are on spans only, so the number of time series does not grow with them.
package redlockotel

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/quorate/quorate/redlock"
)

const scope = "github.com/quorate/quorate/redlock/redlockotel"

const (
	nameKey    attribute.Key = "redlock.name"
	tokenKey   attribute.Key = "redlock.token"
	kindKey    attribute.Key = "redlock.kind"
	outcomeKey attribute.Key = "redlock.outcome"
	masterKey  attribute.Key = "redlock.master"
	stateKey   attribute.Key = "redlock.state"
)

// Option configures an Observer.
type Option func(*providers)

type providers struct {
	tracers trace.TracerProvider
	meters  metric.MeterProvider
}

// WithTracerProvider sets where spans go. The default is the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(s *providers) { s.tracers = p } }

// WithMeterProvider sets where metrics go. The default is the global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(s *providers) { s.meters = p } }

// Observer is for [redlock.WithObserver].
type Observer struct {
	tracer trace.Tracer
	metrics
}

var _ redlock.Observer = (*Observer)(nil)

// New returns an Observer for one client.
func New(opts ...Option) (*Observer, error) {
	var p providers
	for _, opt := range opts {
		opt(&p)
	}
	o := &Observer{tracer: cmp.Or(p.tracers, otel.GetTracerProvider()).Tracer(scope)}
	if err := o.register(cmp.Or(p.meters, otel.GetMeterProvider()).Meter(scope)); err != nil {
		return nil, err
	}
	return o, nil
}

// Close stops reporting the masters' states. Call it after closing the client.
func (o *Observer) Close() error { return o.callback.Unregister() }

// Waited implements [redlock.Observer].
func (o *Observer) Waited(ctx context.Context, event redlock.WaitEvent) {
	s := spell{name: event.Name, began: event.Began, ended: time.Now(), labels: labels{event.Kind, outcomeOf(event.Err)}}
	if event.Lease != nil {
		s.token = event.Lease.Token()
		o.active.Add(ctx, 1, o.labelled(labels{kind: event.Kind}))
	} else if s.outcome != held {
		s.fault = event.Err
	}
	o.record(ctx, "redlock.wait", o.waits, s)
}

// Held implements [redlock.Observer].
func (o *Observer) Held(ctx context.Context, event redlock.HoldEvent) {
	ended := cmp.Or(event.Ended, time.Now()) // an observer that passes events on may not copy it
	s := spell{name: event.Name, token: event.Token, began: event.Began, ended: ended, labels: labels{event.Kind, outcomeOf(event.Cause)}}
	kind := o.labelled(labels{kind: event.Kind})
	o.active.Add(ctx, -1, kind)
	if s.outcome == lost {
		s.fault = event.Cause
		o.losses.Add(ctx, 1, kind)
	}
	o.record(ctx, "redlock.hold", o.holds, s)
}

// spell is a wait or a hold that has ended.
type spell struct {
	labels
	name         string
	token        int64 // 0 if there was no lease
	began, ended time.Time
	fault        error
}

func (o *Observer) record(ctx context.Context, spanName string, durations metric.Float64Histogram, s spell) {
	ctx, span := o.tracer.Start(ctx, spanName, trace.WithTimestamp(s.began))
	if span.IsRecording() {
		// A name may be any bytes, and one invalid string fails a whole OTLP export.
		span.SetAttributes(append(s.attributes(), nameKey.String(strings.ToValidUTF8(s.name, "\uFFFD")))...)
		if s.token != 0 {
			span.SetAttributes(tokenKey.Int64(s.token))
		}
		if s.fault != nil {
			span.SetStatus(codes.Error, s.fault.Error())
		}
	}
	span.End(trace.WithTimestamp(s.ended))
	durations.Record(ctx, s.ended.Sub(s.began).Seconds(), o.labelled(s.labels))
}

type outcome string

const (
	held outcome = "held"
	lost outcome = "lost"
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return "acquired"
	case errors.Is(err, redlock.ErrLost):
		return lost
	case errors.Is(err, redlock.ErrReleased):
		return "released"
	case errors.Is(err, redlock.ErrHeld):
		return held
	case errors.Is(err, redlock.ErrNoQuorum):
		return "no_quorum"
	case errors.Is(err, redlock.ErrClosed):
		return "closed"
	default:
		return "config"
	}
}
