package redlockotel_test

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/redlockotel"
)

type bed struct {
	*rig.Rig
	client   *redlock.Client
	observer *redlockotel.Observer
	tracers  *sdktrace.TracerProvider
	spans    *tracetest.SpanRecorder
	reader   *sdkmetric.ManualReader
}

func newBed(t *testing.T) *bed {
	t.Parallel()
	b := &bed{Rig: rig.New(t, 1, redlock.DefaultMaxTTL), spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	b.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(b.spans))
	var err error
	b.observer, err = redlockotel.New(redlockotel.WithTracerProvider(b.tracers),
		redlockotel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(b.reader))))
	require.NoError(t, err)
	b.client = b.Client(redlock.WithObserver(b.observer))
	return b
}

// series returns the value or count of each series with the prefix, by its name and labels' values.
func (b *bed) series(t *testing.T, prefix string) map[string]int64 {
	var collected metricdata.ResourceMetrics
	require.NoError(t, b.reader.Collect(t.Context(), &collected))
	series := map[string]int64{}
	add := func(name string, labels attribute.Set, value int64) {
		for _, label := range labels.ToSlice() {
			name += " " + label.Value.AsString()
		}
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			series[rest] = value
		}
	}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			var points []metricdata.DataPoint[int64]
			switch data := m.Data.(type) {
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					add(m.Name, point.Attributes, int64(point.Count))
				}
			case metricdata.Sum[int64]:
				points = data.DataPoints
			case metricdata.Gauge[int64]:
				points = data.DataPoints
			}
			for _, point := range points {
				add(m.Name, point.Attributes, point.Value)
			}
		}
	}
	return series
}

func TestWaitsHoldsAndLosses(t *testing.T) {
	b := newBed(t)
	ctx, parent := b.tracers.Tracer("test").Start(rig.Context(t), "request")
	lease, err := b.client.Lock(ctx, "a\xff")
	require.NoError(t, err)
	_, err = b.client.TryLock(ctx, "a\xff")
	require.ErrorIs(t, err, redlock.ErrHeld)
	require.NoError(t, lease.Unlock(ctx))
	_, err = b.client.Lock(ctx, "b", redlock.Shared())
	require.NoError(t, err)
	_, err = b.client.Lock(ctx, "c", redlock.HoldAtMost(time.Second))
	require.NoError(t, err)
	require.Eventually(t, func() bool { return len(b.series(t, "redlock.hold.")) == 2 }, rig.Patience, 10*time.Millisecond)

	require.Equal(t, map[string]int64{"exclusive acquired": 2, "exclusive held": 1, "shared acquired": 1}, b.series(t, "redlock.wait.duration "))
	require.Equal(t, map[string]int64{"exclusive released": 1, "exclusive lost": 1}, b.series(t, "redlock.hold.duration "))
	require.Equal(t, map[string]int64{"active exclusive": 0, "active shared": 1, "lost exclusive": 1}, b.series(t, "redlock.leases."))

	spans := b.spans.Ended()
	require.Len(t, spans, 6)
	for i, span := range spans {
		require.Equal(t, parent.SpanContext(), span.Parent())
		require.Equal(t, i == 5, span.Status().Code == codes.Error, "only the loss is an error")
	}
	require.ElementsMatch(t, []attribute.KeyValue{
		attribute.String("redlock.name", "a\uFFFD"), attribute.Int64("redlock.token", lease.Token()),
		attribute.String("redlock.kind", "exclusive"), attribute.String("redlock.outcome", "released"),
	}, spans[2].Attributes())
	require.Greater(t, spans[5].EndTime().Sub(spans[5].StartTime()), 100*time.Millisecond, "the span began with the lease")
}

func TestLossThatOnlyTheReleaseShowsIsCounted(t *testing.T) {
	b := newBed(t)
	// No renewal may put the vote back, or find it gone.
	err := b.client.Do(rig.Context(t), "job", func(ctx context.Context) error {
		return b.Masters[0].Admin().HDel(ctx, "quorate:v1:{0}", "job").Err()
	}, redlock.ManualRenewal())
	require.ErrorIs(t, err, redlock.ErrLost)

	require.Equal(t, map[string]int64{"exclusive lost": 1}, b.series(t, "redlock.hold.duration "))
	require.Equal(t, map[string]int64{"active exclusive": 0, "lost exclusive": 1}, b.series(t, "redlock.leases."))
}

func TestMasterState(t *testing.T) {
	b := newBed(t)
	ctx, prefix := rig.Context(t), "redlock.master.state "+b.Addrs()[0]+" "
	await := func(state string) {
		require.Eventually(t, func() bool { return b.series(t, prefix)[state] == 1 }, rig.Patience, 10*time.Millisecond)
	}
	require.NoError(t, b.client.Ready(ctx))
	await("voting")
	require.NoError(t, b.Masters[0].Kill())
	await("failing")
	require.Equal(t, map[string]int64{"voting": 0, "quarantined": 0, "failing": 1, "misconfigured": 0}, b.series(t, prefix))
	_, err := b.client.TryLock(ctx, "a")
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	require.Equal(t, map[string]int64{"exclusive no_quorum": 1}, b.series(t, "redlock.wait.duration "))
	require.NoError(t, b.observer.Close())
	require.Empty(t, b.series(t, prefix))
}

func TestOnlyThisPackageLinksMoreThanTheTwoDependencies(t *testing.T) {
	t.Parallel()
	modules := func(packages ...string) []string {
		args := append([]string{"list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}"}, packages...)
		out, err := exec.CommandContext(t.Context(), "go", args...).Output()
		require.NoError(t, err)
		return slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
	}
	want := modules("github.com/redis/go-redis/v9", "github.com/hashicorp/go-multierror")
	require.Equal(t, want, modules(".."))
	require.Equal(t, want, modules("../cache", "../elect"))
	require.Contains(t, modules("."), "go.opentelemetry.io/otel")
}
