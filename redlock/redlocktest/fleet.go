package redlocktest

import (
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/redlock"
)

// startFleet reaches below the public API, which by design frees no lock early, and
// skips no quarantine.
func startFleet(client *redlock.Client) *fleet.Fleet {
	settings := client.Settings()
	layout := ledger.Layout{Prefix: settings.Prefix, Cluster: settings.Cluster}
	return fleet.Start(master.SourcesOf(client), fleet.Config{
		Config:     server.Config{Layout: layout, Settings: safety.Settings{MaxTTL: settings.MaxTTL, Drift: clock.DefaultDrift}, Timeout: patience},
		OnTimeLost: func() {},
		OnSkip:     func(time.Duration) {},
	})
}
