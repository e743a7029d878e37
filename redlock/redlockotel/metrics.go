package redlockotel

import (
	"cmp"
	"context"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/quorate/quorate/redlock"
)

// OpenTelemetry's default buckets suit milliseconds, not seconds.
var buckets = metric.WithExplicitBucketBoundaries(
	0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

var states = []redlock.MasterState{redlock.Voting, redlock.Quarantined, redlock.Failing, redlock.Misconfigured}

type metrics struct {
	waits, holds metric.Float64Histogram
	active       metric.Int64UpDownCounter
	losses       metric.Int64Counter
	state        metric.Int64ObservableGauge
	callback     metric.Registration

	mu      sync.RWMutex
	masters map[string]redlock.MasterState
	options map[labels]metric.MeasurementOption // at most kinds x outcomes
}

func (m *metrics) register(meter metric.Meter) (err error) {
	m.masters, m.options = map[string]redlock.MasterState{}, map[labels]metric.MeasurementOption{}
	var errs [5]error
	m.waits, errs[0] = meter.Float64Histogram("redlock.wait.duration", buckets, metric.WithUnit("s"),
		metric.WithDescription("Time from asking for a lock to having it, or failing."))
	m.holds, errs[1] = meter.Float64Histogram("redlock.hold.duration", buckets, metric.WithUnit("s"),
		metric.WithDescription("Time from the start of a lease to its end."))
	m.active, errs[2] = meter.Int64UpDownCounter("redlock.leases.active", metric.WithUnit("{lease}"),
		metric.WithDescription("Leases that are held now."))
	m.losses, errs[3] = meter.Int64Counter("redlock.leases.lost", metric.WithUnit("{lease}"),
		metric.WithDescription("Leases that ended before they were unlocked."))
	m.state, errs[4] = meter.Int64ObservableGauge("redlock.master.state",
		metric.WithDescription("1 for the state that a master is in, and 0 for the others."))
	err = cmp.Or(errs[:]...)
	if err == nil {
		m.callback, err = meter.RegisterCallback(m.observeMasters, m.state)
	}
	return err
}

// MasterChanged implements [redlock.Observer].
func (o *Observer) MasterChanged(event redlock.MasterEvent) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.masters[event.Addr] = event.State
}

func (m *metrics) observeMasters(_ context.Context, observer metric.Observer) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for addr, current := range m.masters {
		for _, state := range states {
			var value int64
			if state == current {
				value = 1
			}
			observer.ObserveInt64(m.state, value, metric.WithAttributes(masterKey.String(addr), stateKey.String(string(state))))
		}
	}
	return nil
}

// labels are all that a lock's metrics are told apart by.
type labels struct {
	kind    redlock.Kind
	outcome outcome // may be empty
}

func (l labels) attributes() []attribute.KeyValue {
	list := []attribute.KeyValue{kindKey.String(string(l.kind))}
	if l.outcome != "" {
		list = append(list, outcomeKey.String(string(l.outcome)))
	}
	return list
}

// labelled builds each attribute set once, since that sorts and allocates.
func (m *metrics) labelled(l labels) metric.MeasurementOption {
	m.mu.RLock()
	option := m.options[l]
	m.mu.RUnlock()
	if option == nil {
		option = metric.WithAttributes(l.attributes()...)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.options[l] = option
	}
	return option
}
