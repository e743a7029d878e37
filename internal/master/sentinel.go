package master

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// sentinels finds a group's primary as the one that a majority of all its Sentinels names.
//
// Any one Sentinel may be cut off together with Alice and a deposed primary, and would go on naming that while
// Bob wins on the heir. But a Sentinel never goes back to an older primary. So once a majority has named the
// new one, no majority names the old.
type sentinels struct {
	name  string
	given []string
	peers *peers

	discovered atomic.Pointer[[]string] // by the last look-up that named a primary
	down       atomic.Pointer[[]string] // remembered as down, in the last look-up that was answered
	// failedOver is set once a look-up shows that the primary may have taken another's place.
	failedOver atomic.Bool
}

// sentinelView is what one Sentinel knows.
type sentinelView struct {
	id, master string
	others     []string
	down       []string // those of the others that it cannot reach
	quorum     int
	failedOver bool
}

// knowsGroup reports whether a Sentinel knows enough others to be believed. One that was reset, or has lost its
// configuration, takes itself for the whole group, and would be a majority of one for whichever primary it
// names. Its quorum setting still shows that there are more.
func (view sentinelView) knowsGroup() bool { return 1+len(view.others) >= view.quorum }

// sentinelSource takes the Sentinels' login, which may be nil, apart from the options, as those have no place for one.
func sentinelSource(options *redis.FailoverOptions, sentinelLogin login, borrowed redis.UniversalClient) (Source, error) {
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
	sentinel.CredentialsProvider = sentinelLogin
	data.Username, data.Password, data.DB = options.Username, options.Password, options.DB
	data.CredentialsProvider, data.CredentialsProviderContext = options.CredentialsProvider, options.CredentialsProviderContext
	data.StreamingCredentialsProvider = options.StreamingCredentialsProvider
	sentinel.AuthEmptyPassword, data.AuthEmptyPassword = options.SentinelAuthEmptyPassword, options.AuthEmptyPassword

	name, given := options.MasterName, slices.Compact(slices.Sorted(slices.Values(options.SentinelAddrs)))
	return Source{Name: name + "@" + options.SentinelAddrs[0], open: func(m *Master) topology {
		group := newSentinels(m, name, given, sentinel)
		located, dial := data, m.baseDialer(data)
		located.Addr = "sentinel"
		connect := func() connection { return m.newConnection(located, dial, group.locate) }
		servers := newPeers(m, func(addr string) *redis.Client { return m.connect(data, addr, redis.NewClient) })
		return (&single{master: m, group: group, connect: connect, named: servers}).open(borrowed)
	}}, nil
}

func newSentinels(m *Master, name string, given []string, options redis.Options) *sentinels {
	g := &sentinels{name: name, given: given}
	g.peers = newPeers(m, func(addr string) *redis.Client { return m.connect(options, addr, redis.NewClient) })
	g.discovered.Store(new([]string))
	g.down.Store(new([]string))
	return g
}

// locate returns the address that a majority of the Sentinels names.
func (g *sentinels) locate() (addr string, err error) {
	addrs := slices.Concat(g.given, *g.discovered.Load())
	var refusals atomic.Int64
	views, failure := askPeers(g.peers, addrs, countingRefusals(&refusals, g.ask), func(views map[string]sentinelView) time.Duration {
		if g.tally(views).won() {
			return 0
		}
		return server.Forever
	})
	t := g.tally(views)
	shutOut := len(views) == 0 || !t.won() && int(refusals.Load()) >= quorum.Majority(t.size)
	if shutOut && faults.IsConfig(failure) {
		return "", faults.Faultf(faults.CauseOf(failure), "Sentinel %v", failure)
	}
	if len(views) > 0 {
		g.down.Store(&t.down)
	}
	if !t.won() {
		return "", g.noMajority(t, failure)
	}
	g.discovered.Store(&t.known)
	g.failedOver.CompareAndSwap(false, t.failedOver)
	return t.master, nil
}

// sentinelTally is the Sentinels' answers, taken together.
type sentinelTally struct {
	master         string // the one that most Sentinels name
	agreeing, size int    // how many do, and how many there are
	unaware        int    // how many do not count, since they do not know their group
	known, down    []string
	failedOver     bool
}

func (t sentinelTally) won() bool { return t.agreeing >= quorum.Majority(t.size) }

// tally counts the Sentinels' answers, and one that answers under two addresses only once. The size of the
// group is the largest that the user or any Sentinel knows of, whoever answers.
func (g *sentinels) tally(views map[string]sentinelView) sentinelTally {
	t := sentinelTally{size: len(g.given)}
	byID, namedBy := map[string]sentinelView{}, map[string]int{}
	for _, view := range views {
		byID[view.id] = view
	}
	for _, view := range byID {
		t.size = max(t.size, 1+len(view.others))
		t.known, t.down = append(t.known, view.others...), append(t.down, view.down...)
		t.failedOver = t.failedOver || view.failedOver
		if !view.knowsGroup() {
			t.unaware++
			continue
		}
		namedBy[view.master]++
		if namedBy[view.master] > t.agreeing {
			t.master, t.agreeing = view.master, namedBy[view.master]
		}
	}
	slices.Sort(t.down)
	t.down = slices.Compact(t.down)
	return t
}

func (g *sentinels) noMajority(t sentinelTally, failure error) error {
	msg := fmt.Sprintf("only %d of %d Sentinels name the same master", t.agreeing, t.size)
	if failure != nil {
		// It is only quoted, and does not set the cause: one Sentinel that is set up wrongly does not make the
		// whole group so.
		msg += fmt.Sprintf(" (%s)", failure.Error())
	}
	if t.unaware > 0 {
		msg += fmt.Sprintf("; %d know fewer Sentinels than their quorum, and do not count: "+
			"let them reach the others, or lower the quorum to the group's size", t.unaware)
	}
	if len(t.down) > 0 {
		msg += "; " + g.resetAdvice(t.down)
	}
	return faults.Faultf(faults.CauseSentinels, "%s", msg)
}

// warning returns a fault if the Sentinels remembered some that were down at the last
// look-up. They never forget one, so each that is replaced makes a majority harder to get.
func (g *sentinels) warning() error {
	down := *g.down.Load()
	if len(down) == 0 {
		return nil
	}
	return faults.Faultf(faults.CauseSentinels, "%s", g.resetAdvice(down))
}

func (g *sentinels) resetAdvice(down []string) string {
	return fmt.Sprintf("a majority is counted over Sentinels that are down too (%s): start them, or if they are gone for good, "+
		"run SENTINEL RESET %s on each of the others, 30 s apart", strings.Join(down, ", "), g.name)
}

func (g *sentinels) ask(ctx context.Context, client *redis.Client, _ string) (view sentinelView, others []string, err error) {
	id := redis.NewStringCmd(ctx, "sentinel", "myid")
	addr := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", g.name)
	state := redis.NewMapStringStringCmd(ctx, "sentinel", "master", g.name)
	group := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", g.name)
	pipe := client.Pipeline()
	_ = pipe.BatchProcess(ctx, id, addr, state, group) // only queues
	_, _ = pipe.Exec(ctx)                              // each command has its own error
	err = cmp.Or(id.Err(), state.Err(), addr.Err(), group.Err())
	switch {
	case redis.HasErrorPrefix(err, "No such master"):
		return view, nil, faults.Misconfigured("this Sentinel knows no master named %q", g.name)
	case redis.HasErrorPrefix(err, "unknown command"):
		return view, nil, faults.Misconfigured("this is no Sentinel: list the Sentinels' addresses, or use a redis:// URL")
	case err != nil || len(addr.Val()) != 2:
		return view, nil, cmp.Or(err, ledger.ErrMalformed)
	}
	view = sentinelView{id: id.Val(), master: net.JoinHostPort(addr.Val()[0], addr.Val()[1])}
	view.quorum, err = strconv.Atoi(state.Val()["quorum"])
	if err != nil {
		return view, nil, ledger.ErrMalformed
	}
	// SENTINEL MONITOR can put another server in the primary's place with no failover, so the epoch shows
	// nothing. A server that has been watched for less than a window therefore waits as a promoted one does.
	watchedMillis, _ := strconv.ParseInt(state.Val()["role-reported-time"], 10, 64) // 0 is the safe side
	view.failedOver = state.Val()["config-epoch"] != "0" || watchedMillis < safety.DeposedWithin.Milliseconds()
	for _, other := range group.Val() {
		otherAddr := net.JoinHostPort(other["ip"], other["port"])
		view.others = append(view.others, otherAddr)
		if strings.Contains(other["flags"], "s_down") {
			view.down = append(view.down, otherAddr)
		}
	}
	return view, view.others, nil
}
