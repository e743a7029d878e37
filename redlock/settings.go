package redlock

import (
	"io"
	"time"

	"github.com/quorate/quorate/internal/master"
)

// Package redlocktest needs a client's connections, to prepare new masters for a test. A method would
// make those part of the public API, so they are passed through a variable of an internal package.
func init() {
	master.SourcesOf = func(client io.Closer) []master.Source { return client.(*Client).sources }
}

// Settings are what a client was made with, with the defaults filled in.
type Settings struct {
	Masters      []string // their addresses, without credentials
	Cluster      bool     // each is a Redis Cluster
	Prefix       string
	TTL          time.Duration // of a lease that asks for none
	MaxTTL       time.Duration
	DriftFactor  float64
	RoundTimeout time.Duration
	AddressLag   time.Duration // 0 if none was stated
	BestEffort   bool
}

// Settings returns the client's. It does no I/O.
func (c *Client) Settings() Settings {
	s := Settings{
		Cluster: c.fleet.Layout().Cluster, Prefix: c.prefix, TTL: c.defaultTTL(), MaxTTL: c.maxTTL, DriftFactor: float64(c.drift),
		RoundTimeout: *c.roundTimeout, AddressLag: c.statedLag(), BestEffort: c.bestEffort,
	}
	for _, source := range c.sources {
		s.Masters = append(s.Masters, source.Name)
	}
	return s
}
