package redlock

import (
	"github.com/quorate/quorate/internal/fleet"
)

// BestEffort asks for plain Redlock's guarantee: every grant counts, so the lock works at
// once on any server that runs Lua, and its TTL may be up to 24 h whatever MaxTTL is. The
// price is that it may have two holders after a master restarts, is flushed or fails over.
// It is for locks that only avoid duplicate work. Strict locks on other names lose nothing.
func BestEffort() LockOption { return func(r *request) { r.BestEffort = true } }

// WithBestEffort makes every lock of the client a [BestEffort] one, at that price. The
// client then sends no INFO, and [New] takes any [redis.UniversalClient].
func WithBestEffort() Option { return func(s *settings) { s.bestEffort = true } }

// fleetFor returns the fleet that carries a lock's requests, or nil if the client is closed. A
// best-effort batch does not check which server ran it, so a strict vote must never travel in one. A
// strict client therefore starts a second fleet at its first best-effort lock.
func (c *Client) fleetFor(bestEffort bool) *fleet.Fleet {
	if bestEffort == c.bestEffort {
		return c.fleet
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bestEffortFleet == nil && !c.closed.Load() {
		config := c.fleetConfig(*c.fleet.Layout(), true)
		config.OnHealth = func(int, error) {} // the first fleet reports on the same masters
		c.bestEffortFleet = fleet.Start(c.sources, config)
	}
	return c.bestEffortFleet
}

// fleets returns those that have been started. None is added once the client is closed.
func (c *Client) fleets() []*fleet.Fleet {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bestEffortFleet == nil {
		return []*fleet.Fleet{c.fleet}
	}
	return []*fleet.Fleet{c.fleet, c.bestEffortFleet}
}
