package redlocktest

import (
	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/redlock"
)

// startFleet reaches below the public API, which by design frees no lock early, and
// skips no quarantine.
func startFleet[M any](settings redlock.Settings, masters []M, toSource func(M) (master.Source, error)) (*fleet.Fleet, error) {
	var sources []master.Source
	for _, m := range masters {
		source, err := toSource(m)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	layout := ledger.Layout{Prefix: settings.Prefix, Cluster: settings.Cluster}
	return fleet.Start(sources, fleet.Config{
		Config:     server.Config{Layout: layout, MaxTTL: settings.MaxTTL, Drift: clock.DefaultDrift, Timeout: patience},
		OnTimeLost: func() {},
	}), nil
}
