package redlock

import "context"

// SetServers says that each primary at a plain address, or in a Cluster of one shard, now has no
// more than n servers in its group, itself included.
//
// Such a primary votes only while enough of the replicas that it has ever had answer, since one
// that is away may have been promoted. So call this after you have removed replicas for good, and
// only once those are stopped. A master whose size this lowers gives no new lease for one
// quarantine. It never raises a size: clients count new replicas by themselves.
//
// It also lowers the address lag that the masters store to this client's own; see [WithAddressLag].
func (c *Client) SetServers(ctx context.Context, n int) error {
	switch {
	case n < 1:
		return configError("the number of servers is %d, and must be at least 1, as it includes the primary", n)
	case c.bestEffort:
		return configError("a best-effort client counts no servers: use a strict one")
	}
	return c.call(ctx, "", func(ctx context.Context) *failure {
		missed, err := c.fleet.SetServers(ctx, n)
		switch {
		case err != nil:
			return configError("%v", err)
		case missed != nil:
			return &failure{verdict: ErrNoQuorum, detail: "setting the number of servers needs an answer from every master", round: missed}
		}
		return nil
	})
}

// DeclareNew says that no other server has ever been behind the masters' host names.
//
// A server that has been running for long, and is new to Quorate, may have taken its host name from
// another that still serves the clients whose DNS is late. So its first quarantine is 30 s longer.
// DeclareNew starts the quarantines that are due, and takes those 30 s off. If the declaration is
// wrong and another server does run, two clients may hold one lock.
func (c *Client) DeclareNew(ctx context.Context) error {
	if c.bestEffort {
		return configError("a best-effort client waits for no quarantine: use a strict one")
	}
	return c.call(ctx, "", func(ctx context.Context) *failure {
		if missed := c.fleet.DeclareNew(ctx); missed != nil {
			return roundFailure("", missed)
		}
		return nil
	})
}
