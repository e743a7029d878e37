package redlock

import (
	"github.com/quorate/quorate/internal/fleet"
)

// BestEffort asks for plain Redlock's guarantee: every grant counts, so the lock works at
// once on any server that runs Lua, and its TTL may be up to 24 h whatever MaxTTL is. The
// price is that it may have two holders after a master restarts, is flushed or fails over.
// It is for work that is safe to repeat, or whose writes are fenced. Strict locks on other names
// lose nothing.
//
// Give each name one mode. A best-effort caller counts the grants of a master in quarantine, so where
// both modes meet on a name, they exclude each other only as well as plain Redlock does. A strict call
// cannot re-enter a best-effort lease. Ready, Status, Inspect, Watch and Revoke go by the client's
// mode, and not by a lock's.
//
// Masters that have lost their data take the next token from their clocks. While those are behind an
// earlier token, a fence may refuse every new holder. Two holders may also get the same token, and a
// fence then lets both write.
//
// From a minute after the client's last call, a best-effort lease sends nothing but its renewals. So a
// long one with [ManualRenewal] costs next to no commands.
func BestEffort() LockOption { return func(r *request) { r.BestEffort = true } }

// WithBestEffort makes every lock of the client a [BestEffort] one, at that price. The
// client then sends no INFO, and [New] takes any [redis.UniversalClient].
//
// A wrapper that hides a *redis.ClusterClient behind an interface needs a prefix with a hash tag, such
// as "{locks}:". Best-effort locks also run on miniredis, but expire in real time there, whatever its
// FastForward does.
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
	if c.bestEffortFleet == nil && c.life.Err() == nil {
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
