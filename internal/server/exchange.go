package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/ledger"
)

// maxSends bounds how often one batch goes out at once. A restart can take three:
// one on the dead connection, one that finds no script, one that works.
const maxSends = 4

var (
	errNoScript        = errors.New("the server keeps losing the script")
	errIdentityChanged = errors.New("the server's identity changed")
)

// serve answers every operation of a batch. It returns an error if the server
// could not be used at all.
func (l *Lane) serve(batch []*Op) error {
	var err error
	var withSource bool
	var lostReplies, identities int
	reread := slices.ContainsFunc(batch, func(op *Op) bool { return op.Reread })
	for sends := 0; sends < maxSends && lostReplies < 2; sends++ {
		if l.identity.Load() == nil || reread {
			reread, err = false, l.identify(err)
			if err != nil {
				break
			}
		}
		l.refreshLookUp(l.identity.Load(), batch)
		batch = l.dropObsolete(batch)
		if len(batch) > 0 {
			batch, err = l.exchange(batch, withSource)
		}
		if len(batch) == 0 {
			l.failure.Store(nil)
			return nil
		}
		switch {
		case errors.Is(err, errNoScript):
			withSource = true
			l.noteConnected()
			continue
		case errors.Is(err, errIdentityChanged):
			identities++
		default:
			lostReplies++
		}
		l.identity.Store(nil)
	}
	if identities == maxSends {
		err = Misconfigured("a different server answers each time: connect to one server, not to a proxy for several")
	}
	l.identity.Store(nil)
	l.offset.Store(0)
	l.connectedAt.Store(0)
	l.failure.Store(&err)
	l.shared.OnIdentity()
	l.shared.Topology.Failed()
	l.fail(batch, err)
	return err
}

// neverHeld answers the release of a vote that a master is known not to have.
var neverHeld = Reply{Result: ledger.Result{Status: ledger.Done, Absent: true}}

// dropObsolete answers the operations that need not be sent any more, and returns the rest.
func (l *Lane) dropObsolete(batch []*Op) []*Op {
	now, s := time.Now(), l.shared
	return slices.DeleteFunc(batch, func(op *Op) bool {
		var reply Reply
		switch {
		case op.Needless(s.Index):
			reply = neverHeld
		case now.After(op.Expires) && !l.ConnectedSince(now.Add(-s.Timeout)):
			reply.Err = errExpired
		default:
			departs := op.Depart(s.Index)
			if departs {
				return false
			}
			reply.Err = errOvertaken
		}
		s.Deliver(op, reply)
		return true
	})
}

// call sends one pipeline, which go-redis keeps on one connection.
func (l *Lane) call(pipe redis.Pipeliner) (sent, received time.Time, err error) {
	sent = time.Now()
	l.overdueAt.Store(int64(Monotonic(sent) + max(OverdueAfter, 4*l.Latency())))
	err = l.exec(pipe)
	received = time.Now()
	l.overdueAt.Store(0)
	if err == nil {
		l.latency.Store(int64(received.Sub(sent)))
	}
	return sent, received, err
}

// exec sends a pipeline. A borrowed client dials, and waits for its pool, as long as
// its own options say; so that is cancelled. A deadline would also cut a slow
// handshake short, whose reads have their own timeouts.
func (l *Lane) exec(pipe redis.Pipeliner) error {
	if !l.Borrowed {
		_, err := pipe.Exec(l.ctx)
		return err
	}
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	defer time.AfterFunc(l.shared.DialTimeout(), cancel).Stop()
	_, err := pipe.Exec(ctx)
	if errors.Is(err, context.Canceled) || errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) {
		return ErrNoConnection
	}
	return err
}

// newScriptCall encodes operations on one shard; lua/1-ledger.lua gives the form.
func (s *Shared) newScriptCall(id *Identity, ops []*Op, withSource bool) *redis.StringSliceCmd {
	keys := 1
	for _, op := range ops {
		keys += len(op.Keys)
	}
	// go-redis takes a *string as it takes a string, and that needs no allocation.
	args := make([]any, 0, 6+keys+len(ops))
	if source, hash := ledger.Script(); withSource {
		args = append(args, "eval", source)
	} else {
		args = append(args, "evalsha", hash)
	}
	args = append(args, keys, s.Layout.Ledger(ops[0].Shard))
	for _, op := range ops {
		for i := range op.Keys {
			args = append(args, &op.Keys[i])
		}
	}
	args = append(args, id.Marker(), s.MaxTTL.Milliseconds(), s.Masters)
	for _, op := range ops {
		args = append(args, op.Wire(s.Index))
	}
	return redis.NewStringSliceCmd(s.Ctx, args...)
}

// exchange runs a batch as one script per shard, followed by INFO. Only if INFO
// shows the identity that the scripts were given, are their replies read: then
// that server ran them, since a connection outlives no server, and it has been a
// master throughout. It returns the operations that must be sent again, and why.
func (l *Lane) exchange(batch []*Op, withSource bool) (again []*Op, err error) {
	id := l.identity.Load()
	pipe := l.client.Pipeline()
	var scripts []*redis.StringSliceCmd
	shards := byShard(batch)
	for _, ops := range shards {
		scripts = append(scripts, l.shared.newScriptCall(id, ops, withSource && len(scripts) == 0))
		_ = pipe.Process(l.ctx, scripts[len(scripts)-1])
	}
	info := newInfoCall(l.ctx, "replication")
	_ = pipe.Process(l.ctx, info)
	sent, received, err := l.call(pipe)
	if !errors.Is(err, ErrNoConnection) {
		err = ExplainInfo(info.Err()) // each command has its own error
	}
	if err == nil && !id.unchanged(info.Val()) {
		err = errIdentityChanged
	}
	if err != nil {
		for _, op := range batch {
			op.Unanswered(l.shared.Index)
		}
		return batch, err
	}

	for n, ops := range shards {
		values, scriptErr := scripts[n].Result()
		if scriptErr == nil {
			scriptErr = l.answer(ops, values, id, sent, received)
		}
		switch {
		case scriptErr == nil:
		case redis.HasErrorPrefix(scriptErr, "NOSCRIPT"):
			again, err = append(again, ops...), errNoScript
		case redis.HasErrorPrefix(scriptErr, "NOPERM") && len(ops) > 1:
			for i := range ops { // the ACL may deny just one name, which then fails alone
				_ = l.serve(ops[i : i+1 : i+1])
			}
		default:
			l.refuse(ops, scriptErr)
		}
	}
	return again, err
}

// byShard sorts a batch by shard, and returns each one's operations in their order.
func byShard(batch []*Op) (shards [][]*Op) {
	slices.SortStableFunc(batch, func(a, b *Op) int { return a.Shard - b.Shard })
	start := 0
	for i := range batch {
		if i+1 == len(batch) || batch[i+1].Shard != batch[i].Shard {
			shards, start = append(shards, batch[start:i+1]), i+1
		}
	}
	return shards
}

// refuse answers operations whose script failed, perhaps halfway.
func (l *Lane) refuse(ops []*Op, err error) {
	s := l.shared
	for _, op := range ops {
		op.Answered(s.Index, false)
	}
	if _, moved := redis.IsMovedError(err); !moved || !s.Layout.Cluster {
		s.Topology.Failed()
		l.fail(ops, Explain(err))
		return
	}
	s.Topology.Moved(ops[0].Shard)
	for _, op := range ops {
		s.Resubmit(op)
	}
}
