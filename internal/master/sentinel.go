package master

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/quorum"
)

// sentinels finds a group's master as the one that a majority of its Sentinels
// names. Any one Sentinel may be cut off with a deposed master. But a Sentinel never
// goes back to an older master; so once a majority has named the new one, no
// majority names the old.
type sentinels struct {
	name  string
	given []string
	peers *peers

	discovered atomic.Pointer[[]string]
	failedOver atomic.Bool // the group has had a failover at some time
}

// sentinelView is what one Sentinel knows.
type sentinelView struct {
	id, master string
	others     []string
	failedOver bool
}

func sentinelSource(options *redis.FailoverOptions, borrowed *redis.Client) (Source, error) {
	if options.MasterName == "" || len(options.SentinelAddrs) == 0 {
		return Source{}, fmt.Errorf("a Sentinel group needs its master's name and an address, as in %s",
			"redis+sentinel://host:26379?master_name=mymaster")
	}
	common := redis.Options{
		Dialer: options.Dialer, TLSConfig: options.TLSConfig, ClientName: options.ClientName, OnConnect: options.OnConnect,
		DialTimeout: options.DialTimeout, ReadTimeout: options.ReadTimeout,
	}
	sentinel, data := common, common
	sentinel.Username, sentinel.Password = options.SentinelUsername, options.SentinelPassword
	data.Username, data.Password, data.DB = options.Username, options.Password, options.DB
	data.CredentialsProvider, data.CredentialsProviderContext = options.CredentialsProvider, options.CredentialsProviderContext
	data.StreamingCredentialsProvider = options.StreamingCredentialsProvider

	name, given := options.MasterName, slices.Compact(slices.Sorted(slices.Values(options.SentinelAddrs)))
	return Source{Name: name + "@" + options.SentinelAddrs[0], open: func(m *Master) topology {
		group := &sentinels{name: name, given: given}
		group.peers = newPeers(m, func(addr string) *redis.Client { return m.connect(sentinel, addr, redis.NewClient) })
		located, dial := data, m.baseDialer(data)
		located.Dialer = func(_ context.Context, network, _ string) (net.Conn, error) {
			addr, err := group.locate()
			if err != nil {
				return nil, err
			}
			return dial(m.ctx, network, addr) // with a timeout of its own
		}
		return openSingle(m, borrowed, group, func() *redis.Client { return m.connect(located, "sentinel", redis.NewClient) })
	}}, nil
}

func (g *sentinels) locate() (addr string, err error) {
	addrs := g.given
	if discovered := g.discovered.Load(); discovered != nil {
		addrs = slices.Concat(addrs, *discovered)
	}
	views, failure := askPeers(g.peers, addrs, g.ask, func(views map[string]sentinelView) time.Duration {
		if _, votes, size := g.tally(views); votes >= quorum.Majority(size) {
			return 0
		}
		return forever
	})
	named, votes, size := g.tally(views)
	switch {
	case votes >= quorum.Majority(size):
		g.discovered.Store(&named.others)
		g.failedOver.CompareAndSwap(false, named.failedOver)
		return named.master, nil
	case len(views) == 0 && IsConfig(failure):
		return "", failure
	case failure != nil:
		// The cause is only quoted: one Sentinel's set-up is not the group's.
		return "", fmt.Errorf("only %d of %d Sentinels name the same master: %s", votes, size, failure.Error())
	}
	return "", fmt.Errorf("only %d of %d Sentinels name the same master", votes, size)
}

// tally returns the view that most Sentinels share, how many do, and how many there
// are. One that answers under two addresses counts once.
func (g *sentinels) tally(views map[string]sentinelView) (named sentinelView, votes, size int) {
	size = len(g.given)
	counted, byMaster := map[string]bool{}, map[string]int{}
	for _, view := range views {
		if size = max(size, 1+len(view.others)); counted[view.id] {
			continue
		}
		counted[view.id] = true
		if byMaster[view.master]++; byMaster[view.master] > votes {
			named, votes = view, byMaster[view.master]
		}
	}
	return named, votes, size
}

func (g *sentinels) ask(ctx context.Context, client *redis.Client, _ string) (view sentinelView, others []string, err error) {
	id := redis.NewStringCmd(ctx, "sentinel", "myid")
	addr := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", g.name)
	state := redis.NewMapStringStringCmd(ctx, "sentinel", "master", g.name)
	group := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", g.name)
	pipe := client.Pipeline()
	_ = pipe.BatchProcess(ctx, id, addr, state, group) // only queues
	_, _ = pipe.Exec(ctx)                              // each command has its own error
	switch err = cmp.Or(id.Err(), state.Err(), addr.Err(), group.Err()); {
	case redis.HasErrorPrefix(err, "No such master"):
		return view, nil, Misconfigured("this Sentinel knows no master named %q", g.name)
	case redis.HasErrorPrefix(err, "unknown command"):
		return view, nil, Misconfigured("this is no Sentinel: list the Sentinels' addresses, or use a redis:// URL")
	case err != nil || len(addr.Val()) != 2:
		return view, nil, cmp.Or(err, errMalformed)
	}
	view = sentinelView{id: id.Val(), master: net.JoinHostPort(addr.Val()[0], addr.Val()[1])}
	view.failedOver = state.Val()["config-epoch"] != "0"
	for _, other := range group.Val() {
		view.others = append(view.others, net.JoinHostPort(other["ip"], other["port"]))
	}
	return view, view.others, nil
}
