package server

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// Link is a way to one server beside a lane's batches: for a look-up, or for a proof. Each of
// its pipelines stays on one connection.
type Link struct {
	ctx    context.Context
	client redis.UniversalClient
	exec   func(redis.Pipeliner) error
}

// LinkTo returns a link over a client that the master owns.
func LinkTo(ctx context.Context, client *redis.Client) Link {
	return Link{ctx, client, func(pipe redis.Pipeliner) error {
		_, err := pipe.Exec(ctx)
		return err
	}}
}

// send runs commands as one pipeline. Each has its own error, unless there was no connection.
func (k Link) send(commands ...redis.Cmder) error {
	pipe := k.client.Pipeline()
	_ = pipe.BatchProcess(k.ctx, commands...) // only queues
	err := k.exec(pipe)
	if errors.Is(err, ErrNoConnection) {
		return err
	}
	return nil
}

// infoCall asks for one section of INFO.
type infoCall struct{ *redis.StringCmd }

// NoRetry keeps go-redis from sending the pipeline again; see scriptCall.NoRetry.
func (infoCall) NoRetry() bool { return true }

func newInfoCall(ctx context.Context, section string) infoCall {
	return infoCall{redis.NewStringCmd(ctx, "info", section)}
}

// Identity asks which server the link reaches, and runs further commands there. With ErrReplica,
// and with any error about what the server is, it returns the identity as well.
func (k Link) Identity(cluster bool, further ...redis.Cmder) (*safety.Identity, error) {
	server, again, replication := newInfoCall(k.ctx, "server"), newInfoCall(k.ctx, "server"), newInfoCall(k.ctx, "replication")
	stats := newInfoCall(k.ctx, "stats") // a server may lack it, and needs it only for a roll call
	err := k.send(append([]redis.Cmder{server, again, replication, stats}, further...)...)
	err = cmp.Or(err, server.Err(), again.Err(), replication.Err())
	if err != nil {
		return nil, ExplainInfo(err)
	}
	// One connection with two run ids ends at a proxy that spreads commands over several servers. No INFO could
	// show which of them had run a script.
	if InfoField(server.Val(), "run_id") != InfoField(again.Val(), "run_id") {
		return nil, errSeveralServers
	}
	return parseIdentity("\n"+server.Val()+"\n"+replication.Val()+"\n"+stats.Val(), cluster)
}

// ReadIdentity is Link.Identity on a client.
func ReadIdentity(ctx context.Context, client *redis.Client, cluster bool) (*safety.Identity, error) {
	return LinkTo(ctx, client).Identity(cluster)
}

// Refusals returns how many connections the server has turned away, for being full or for
// their credentials.
func (k Link) Refusals() (count int64, err error) {
	stats, errorStats := newInfoCall(k.ctx, "stats"), newInfoCall(k.ctx, "errorstats")
	err = k.send(stats, errorStats)
	count, _ = infoNumber(stats.Val(), "rejected_connections")
	for _, refusal := range []string{"errorstat_WRONGPASS", "errorstat_NOAUTH"} {
		digits := strings.TrimPrefix(InfoField(errorStats.Val(), refusal), "count=")
		times, _ := strconv.ParseInt(digits, 10, 64) // the field is absent until the first
		count += times
	}
	return count, cmp.Or(err, stats.Err())
}

// LendLink calls use with a link over the lane's own client, from any goroutine. The lane makes no call
// meanwhile, because its server may be refusing new connections, and then the two must share the one that is
// open. If the lane's present call hangs, its server is of no use, and LendLink returns ErrSilent.
func (l *Lane) LendLink(use func(Link) error) error {
	select {
	case l.calling <- struct{}{}:
		defer func() { <-l.calling }()
		return use(Link{l.ctx, l.client, l.exec})
	case <-time.After(l.shared.Timeout):
		return ErrSilent
	case <-l.ctx.Done():
		return ErrStopped
	}
}

// runScript runs operations of the upkeep on one shard of the server with this identity, and further commands
// behind them. As in an exchange, the INFO at the end shows that this server has run it all, as a primary.
func (s *Shared) runScript(k Link, id *safety.Identity, ops []*Op, further ...redis.Cmder) (ledger.Output, error) {
	var script scriptCall
	var loads []redis.Cmder
	for range 2 {
		script = s.newScriptCall(id, ops)
		info := newInfoCall(k.ctx, "replication")
		err := k.send(slices.Concat(loads, []redis.Cmder{script}, further, []redis.Cmder{info})...)
		err = cmp.Or(err, info.Err())
		if err != nil {
			return ledger.Output{}, ExplainInfo(err)
		}
		if !unchanged(id, info.Val()) {
			return ledger.Output{}, errIdentityChanged
		}
		if !redis.HasErrorPrefix(script.Err(), "NOSCRIPT") || loads != nil {
			break
		}
		loads = s.loadScripts(id, ops[0].Shard)
	}
	if err := orLoadFailure(script.Err(), loads); err != nil {
		return ledger.Output{}, Explain(err)
	}
	return ledger.ParseOutput(script.Val(), len(ops))
}
