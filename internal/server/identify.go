package server

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/safety"
)

// infoCall asks for one section of INFO.
type infoCall struct{ *redis.StringCmd }

// NoRetry is as for scriptCall.
func (infoCall) NoRetry() bool { return true }

func newInfoCall(ctx context.Context, section string) infoCall {
	return infoCall{redis.NewStringCmd(ctx, "info", section)}
}

// ReadIdentity asks a client which server it reaches. With ErrReplica, and with any
// error about what the server is, it returns the identity as well.
func ReadIdentity(ctx context.Context, client *redis.Client, cluster bool) (*safety.Identity, error) {
	return readIdentity(ctx, client, cluster, func(pipe redis.Pipeliner) error {
		_, err := pipe.Exec(ctx)
		return err
	})
}

// Reaches is ReadIdentity on the lane's own client, from any goroutine.
func (l *Lane) Reaches() (*safety.Identity, error) {
	return readIdentity(l.ctx, l.client, l.shared.Layout.Cluster, l.exec)
}

func readIdentity(ctx context.Context, client redis.UniversalClient, cluster bool, exec func(redis.Pipeliner) error) (*safety.Identity, error) {
	pipe := client.Pipeline()
	server, replication := newInfoCall(ctx, "server"), newInfoCall(ctx, "replication")
	_ = pipe.BatchProcess(ctx, server, replication) // only queues
	err := exec(pipe)
	if !errors.Is(err, ErrNoConnection) {
		err = cmp.Or(server.Err(), replication.Err())
	}
	if err != nil {
		return nil, ExplainInfo(err)
	}
	return parseIdentity("\n"+server.Val()+"\n"+replication.Val(), cluster)
}

// identify learns which server answers on this lane: for the first time, or after a call
// that failed with cause. Rounds allow for the time, unless the server has just been silent.
func (l *Lane) identify(cause error) error {
	s := l.shared
	if l.Failure() == nil && !errors.Is(cause, os.ErrDeadlineExceeded) {
		l.connectedAt.Store(int64(Forever))
	}
	if l.Opened != nil && l.OpenedSince.IsZero() {
		l.OpenedSince = time.Now()
	}
	id, err := l.readIdentity()
	if err != nil {
		return s.Advise(err)
	}
	l.witness.meet(id)
	if l.Opened != nil {
		l.lookUps.accept(l.Opened(l.OpenedSince, id))
		l.Opened = nil
	}
	l.noteConnected()
	s.OnIdentity()
	return nil
}

// readIdentity gets past the closed connections that several batches in flight have left in the pool.
func (l *Lane) readIdentity() (id *safety.Identity, err error) {
	ask := l.askIdentity
	if l.shared.BestEffort {
		ask = l.greet
	}
	for range maxFlights + 1 {
		pooled := l.hasIdleConnection()
		id, err = ask()
		silent := errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, ErrNoConnection)
		if !pooled || silent || faults.CauseOf(err) != faults.CauseUnreachable {
			break
		}
	}
	return id, err
}

func (l *Lane) askIdentity() (*safety.Identity, error) {
	memory := newInfoCall(l.ctx, "memory")
	id, err := readIdentity(l.ctx, l.client, l.shared.Layout.Cluster, func(pipe redis.Pipeliner) error {
		_ = pipe.Process(l.ctx, memory) // only queues; a server may lack the section
		_, _, err := l.call(pipe)
		return err
	})
	if id != nil && InfoField(memory.Val(), "maxmemory") != "0" {
		id.EvictionPolicy = InfoField(memory.Val(), "maxmemory_policy")
	}
	return id, err
}

// hasIdleConnection also looks at the pool that go-redis may keep for pipelines alone.
func (l *Lane) hasIdleConnection() bool {
	stats := l.client.PoolStats()
	return stats.IdleConns > 0 || stats.PipelineStats != nil && stats.PipelineStats.IdleConns > 0
}

func (l *Lane) noteConnected() { l.connectedAt.Store(int64(Monotonic(time.Now()))) }

// ConnectedSince reports whether the lane has spent time since t on reaching its server,
// and has not failed at it.
func (l *Lane) ConnectedSince(t time.Time) bool {
	at := l.connectedAt.Load()
	return at != 0 && at >= int64(Monotonic(t))
}
