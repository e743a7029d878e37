package master

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// reconnect reads the identity after a call that failed with err, or for the first
// time. Rounds allow for that time, unless the server has just been silent.
func (l *lane) reconnect(err error) error {
	if l.failure.Load() == nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		l.connectedAt.Store(int64(forever))
	}
	if err := l.identify(); err != nil {
		return err
	}
	l.connectedAt.Store(int64(Monotonic(time.Now())))
	return nil
}

func (l *lane) connectedSince(t time.Time) bool {
	at := l.connectedAt.Load()
	return at != 0 && at >= int64(Monotonic(t))
}

// identify learns which server answers on this lane.
func (l *lane) identify() error {
	m, opening := l.master, l.witness.opening
	if opening != nil && opening.since.IsZero() {
		opening.since = time.Now()
	}
	pipe := l.client.Pipeline()
	server, replication, memory := newInfoCall(l.ctx, "server"), newInfoCall(l.ctx, "replication"), newInfoCall(l.ctx, "memory")
	_ = pipe.BatchProcess(l.ctx, server, replication, memory) // only queues
	_, _, err := l.call(pipe)
	if errors.Is(err, errNoConnection) {
		return err
	}
	if err := cmp.Or(server.Err(), replication.Err()); isReply(err) {
		return explainInfo(err)
	} else if err != nil {
		return err
	}
	id, err := parseIdentity("\n"+server.Val()+"\n"+replication.Val()+"\n"+memory.Val(), m.cfg.Layout.Cluster)
	if err != nil {
		return err
	}
	if id.replaceable {
		m.replicated.Store(true)
	}
	id.replaceable = m.replicated.Load()
	m.topology.describe(id)
	l.trust.meet(id, m.cfg)
	if opening != nil {
		l.witness.accept(opening.found(opening.since), id)
		l.witness.opening = nil
	}
	l.identity.Store(id)
	m.cfg.OnIdentity()
	return nil
}

// explainInfo is explain for INFO, without which no server can vote.
func explainInfo(err error) error {
	explained := explain(err)
	msg := explained.Error()
	switch {
	case redis.IsLoadingError(err) || redis.IsMaxClientsError(err) || strings.Contains(msg, "BUSY"):
		return explained
	case strings.Contains(msg, "AUTH") || strings.Contains(msg, "WRONGPASS") || strings.Contains(msg, "DB index"):
		return explained
	case CauseOf(explained) == CauseAccess:
		return Faultf(CauseAccess, "INFO is needed to notice a restart, and the ACL withholds it: %s", msg)
	}
	return Misconfigured("INFO is needed to notice a restart, and the server or a proxy withholds it: %s", msg)
}

var errNoConnection = errors.New("the borrowed client had no connection in time")

// exec sends a pipeline. A borrowed client dials, and waits for its pool, as long as
// its own options say; so that is cancelled. A deadline would also cut a slow
// handshake short, whose reads have their own timeouts.
func (l *lane) exec(pipe redis.Pipeliner) error {
	if l.owned {
		_, err := pipe.Exec(l.ctx)
		return err
	}
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	defer time.AfterFunc(l.master.cfg.dialTimeout(), cancel).Stop()
	_, err := pipe.Exec(ctx)
	if errors.Is(err, context.Canceled) || errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) {
		return errNoConnection
	}
	return err
}
