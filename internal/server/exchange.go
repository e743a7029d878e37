package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// maxSends bounds how often one batch goes out at once. A restart can take three:
// one on the dead connection, one that finds no script, one that works.
const maxSends = 4

var (
	errNoScript        = faults.Faultf(faults.CauseServerError, "the server keeps losing the script")
	errIdentityChanged = errors.New("the server's identity changed")
)

// tries counts why a batch had to be sent again.
type tries struct {
	withSource              bool
	lostReplies, identities int
}

func (l *Lane) noteRetry(t *tries, err error) {
	switch {
	case err == nil:
		return
	case errors.Is(err, errNoScript):
		t.withSource = true
		l.noteConnected()
		return
	case errors.Is(err, errIdentityChanged):
		t.identities++
	case errors.Is(err, ErrNoConnection):
		t.lostReplies += 2 // a second wait for the pool would cost a short lease its life
	default:
		t.lostReplies++
	}
	l.witness.doubt()
}

func rereads(op *Op) bool { return op.Reread }

// serve answers every operation of a batch, which may have been sent before and failed with err. It reads the
// server's identity and waits for a look-up first, if those are needed. It returns an error if the server could
// not be used at all.
func (l *Lane) serve(batch []*Op, err error) error {
	var tried tries
	l.noteRetry(&tried, err)
	reread := slices.ContainsFunc(batch, rereads)
	for sends := 0; sends < maxSends && tried.lostReplies < 2; sends++ {
		if l.Identity() == nil || reread {
			reread, err = false, l.identify(err)
			if err != nil {
				break
			}
		}
		l.lookUps.refresh(l.Identity(), batch)
		batch = l.dropObsolete(batch)
		if len(batch) > 0 {
			x := l.newExchange(batch, tried.withSource)
			x.sent, x.received, x.err = l.call(x.pipe)
			batch, err = l.finish(&x)
		}
		if len(batch) == 0 {
			l.failure.Store(nil)
			return nil
		}
		l.noteRetry(&tried, err)
	}
	if tried.identities == maxSends {
		err = errSeveralServers
	}
	return l.giveUp(batch, err)
}

// giveUp fails a batch, as the server could not be used at all. It returns err.
func (l *Lane) giveUp(batch []*Op, err error) error {
	l.witness.lose()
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
	l.expectReply(time.Now())
	l.calling <- struct{}{}
	sent = time.Now()
	err = l.exec(pipe)
	<-l.calling
	received = time.Now()
	l.overdueAt.Store(0)
	if err == nil {
		l.noteLatency(received.Sub(sent))
	}
	return sent, received, err
}

func (l *Lane) expectReply(sent time.Time) {
	l.overdueAt.Store(int64(Monotonic(sent) + max(OverdueAfter, 4*l.Latency())))
}

// exec sends a pipeline. A borrowed client would dial, and wait for its pool, for as long as its own options
// say, which may be longer than a lease. So that wait is cancelled after the dial timeout. A deadline on the
// context would not do, because it would also cut short a slow handshake, whose reads have their own timeouts.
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

// exchange is one pipeline: the script calls of a batch, followed by INFO. For best effort there is no INFO.
//
// A connection outlives no server, but it does outlive a change of role. A server can be demoted, synchronized
// and promoted again while the connection stays open, and lose Alice's vote. The script cannot notice that,
// because it is only told the identity that the lane last read. So its replies are read only if the INFO behind
// it still shows that identity.
type exchange struct {
	batch   []*Op
	groups  [][]*Op // those of each call
	id      *safety.Identity
	pipe    redis.Pipeliner
	loads   []redis.Cmder
	scripts []scriptCall
	info    infoCall

	sent, received time.Time
	err            error // of the call
}

func (l *Lane) newExchange(batch []*Op, withSource bool) exchange {
	x := exchange{batch: batch, groups: byCall(batch), id: l.Identity(), pipe: l.client.Pipeline()}
	if withSource {
		x.loads = l.shared.loadScripts(x.id, batch[0].Shard)
		_ = x.pipe.BatchProcess(l.ctx, x.loads...) // only queues
	}
	for _, ops := range x.groups {
		script := l.shared.newScriptCall(x.id, ops)
		x.scripts = append(x.scripts, script)
		_ = x.pipe.Process(l.ctx, script) // only queues
	}
	if !x.id.Unread {
		x.info = newInfoCall(l.ctx, "replication")
		_ = x.pipe.Process(l.ctx, x.info)
	}
	return x
}

// unreadable says why the scripts' replies may not be read, or returns nil. Each command
// has its own error, and a network fault shows in the last.
func (x *exchange) unreadable() error {
	switch last := x.scripts[len(x.scripts)-1]; {
	case errors.Is(x.err, ErrNoConnection):
		return x.err
	case x.id.Unread && IsReply(last.Err()):
		return nil
	case x.id.Unread:
		return last.Err()
	case x.info.Err() != nil:
		return ExplainInfo(x.info.Err())
	case !unchanged(x.id, x.info.Val()):
		return errIdentityChanged
	}
	return nil
}

// finish answers the operations of an exchange whose call has returned. It returns those
// that must be sent again, and why.
func (l *Lane) finish(x *exchange) (again []*Op, err error) {
	err = x.unreadable()
	if err != nil {
		for _, op := range x.batch {
			op.Unanswered(l.shared.Index)
		}
		return x.batch, err
	}

	if !x.id.Unread {
		l.lookUps.hasReplicas = InfoField(x.info.Val(), "connected_slaves") != "0"
	}
	for n, ops := range x.groups {
		values, scriptErr := x.scripts[n].Result()
		if scriptErr == nil {
			scriptErr = l.answer(ops, values, x.id, x.sent, x.received)
		}
		scriptErr = orLoadFailure(scriptErr, x.loads)
		switch {
		case scriptErr == nil:
		case redis.HasErrorPrefix(scriptErr, "NOSCRIPT"):
			again, err = append(again, ops...), errNoScript
		case x.id.Unread && redis.IsReadOnlyError(scriptErr):
			// go-redis has closed the connection, and the next may reach the server's successor.
			for _, op := range ops {
				op.Answered(l.shared.Index, false)
			}
			again, err = append(again, ops...), Explain(scriptErr)
		case redis.HasErrorPrefix(scriptErr, "NOPERM") && len(ops) > 1:
			for i := range ops { // the ACL may deny just one name, which then fails alone
				_ = l.serve(ops[i:i+1:i+1], nil)
			}
		default:
			l.refuse(ops, scriptErr)
		}
	}
	return again, err
}

// byCall sorts a batch by script and shard, and returns each call's operations in their order. The locking
// script comes first, so that an inspection in the same batch sees what it has done.
func byCall(batch []*Op) (groups [][]*Op) {
	callOf := func(op *Op) int {
		if op.Verb.Upkeep() {
			return ledger.Slots + op.Shard
		}
		return op.Shard
	}
	slices.SortStableFunc(batch, func(a, b *Op) int { return callOf(a) - callOf(b) })
	start := 0
	for i := range batch {
		if i+1 == len(batch) || callOf(batch[i+1]) != callOf(batch[i]) {
			groups, start = append(groups, batch[start:i+1]), i+1
		}
	}
	return groups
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
