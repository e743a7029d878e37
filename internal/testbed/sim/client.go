package sim

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/redlock"
)

// Client is a real client, with a link of its own to each master.
type Client struct {
	*redlock.Client
	world    *World
	name     string
	machine  *Client // the first client on its machine, which may be itself
	links    []*Link
	borrowed []redis.UniversalClient
	closed   bool
}

// NewClient returns a client that has not yet reached any master. The name is for
// the journal and seeds the client's links, so no two clients should share one.
func (w *World) NewClient(name string, opts ...redlock.Option) *Client {
	return w.NewClientOf(name, w.masters, opts...)
}

// NewClientOf is NewClient with a list of masters of its own.
func (w *World) NewClientOf(name string, masters []*Master, opts ...redlock.Option) *Client {
	c := &Client{world: w, name: name}
	c.machine = c
	defaults := []redlock.Option{redlock.WithMaxTTL(w.config.MaxTTL), redlock.WithLogger(c.logger())}
	for _, master := range masters {
		link := newLink(c, master)
		c.links = append(c.links, link)
		borrowed := redis.NewClient(&redis.Options{
			Addr: master.address, Dialer: link.dial, Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1,
			// Otherwise go-redis asks the real DNS about a host name.
			MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		})
		c.borrowed = append(c.borrowed, borrowed)
		if w.config.Sentinels {
			// The borrowed client goes by the first Sentinel, as a failover client may. The others are discovered.
			group := &redis.FailoverOptions{MasterName: master.String(), SentinelAddrs: master.sentinelAddresses()[:1], Dialer: link.dialInGroup}
			defaults = append(defaults, redlock.WithSentinels(borrowed, group))
		}
	}
	var err error
	c.Client, err = redlock.New(c.borrowed, append(defaults, opts...)...)
	require.NoError(w.t, err)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.clients = append(w.clients, c)
	return c
}

// Beside returns a new client on the same machine. It sees addresses move when this one does,
// and its links begin as cut, slow or refusing as this one's are.
func (c *Client) Beside(name string, masters []*Master, opts ...redlock.Option) *Client {
	other := c.world.NewClientOf(name, masters, opts...)
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	other.machine = c.machine
	for _, link := range c.links {
		if slices.Contains(masters, link.master) {
			other.Link(link.master).faults = faults{cut: link.cut, refusing: link.refusing, delay: link.delay}
		}
	}
	return other
}

// ReadyClient returns a new client once every master votes for it.
func (w *World) ReadyClient(name string, opts ...redlock.Option) *Client {
	c := w.NewClient(name, opts...)
	require.NoError(w.t, c.AwaitEveryMaster(2*w.config.MaxTTL+time.Minute))
	return c
}

// SkipQuarantines lets new masters vote at once. It is for a test with a long MaxTTL,
// whose quarantine would cost many heartbeats. Without arguments, it is for the world's masters.
func (w *World) SkipQuarantines(masters ...*Master) {
	if len(masters) == 0 {
		masters = w.masters
	}
	c := w.NewClientOf("admin", masters)
	defer c.Close()
	for _, borrowed := range c.borrowed {
		require.NoError(w.t, fresh.SkipQuarantine(w.t.Context(), borrowed.(*redis.Client), ledger.Layout{}, w.config.MaxTTL))
	}
}

// AwaitEveryMaster waits until every master votes for this client, or returns why
// one still does not.
func (c *Client) AwaitEveryMaster(patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for {
		err := c.everyMasterVotes(deadline)
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (c *Client) everyMasterVotes(deadline time.Time) error {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if err := c.Ready(ctx); err != nil {
		return err
	}
	status, err := c.Status(context.Background())
	if err != nil {
		return err
	}
	for _, master := range status.Masters {
		if master.State != redlock.Voting {
			return &redlock.MasterError{Voter: master.Addr, Err: master.Err}
		}
	}
	return nil
}

// Link returns the client's link to a master, which it must list.
func (c *Client) Link(master *Master) *Link {
	return c.links[slices.IndexFunc(c.links, func(l *Link) bool { return l.master == master })]
}

// Masters returns those that the client lists.
func (c *Client) Masters() (masters []*Master) {
	for _, link := range c.links {
		masters = append(masters, link.master)
	}
	return masters
}

// Links returns the client's links, in the order of the masters.
func (c *Client) Links() []*Link { return slices.Clone(c.links) }

// Reach cuts the links to all masters but these, and restores the links to these.
func (c *Client) Reach(masters ...*Master) {
	c.world.Logf("%v reaches only %v", c, masters)
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	for _, link := range c.links {
		link.cut = !slices.Contains(masters, link.master)
	}
}

// Heal takes every fault off the client's links.
func (c *Client) Heal() {
	c.world.Logf("%v has healthy links", c)
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	for _, link := range c.links {
		link.faults = faults{}
	}
}

// Close closes the client and its connections. The world does so when it ends.
func (c *Client) Close() {
	c.world.Logf("%v closes", c)
	_ = c.Client.Close() // always nil
	for _, borrowed := range c.borrowed {
		_ = borrowed.Close() // fails only the second time
	}
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	c.closed = true
}

func (c *Client) String() string { return c.name }
