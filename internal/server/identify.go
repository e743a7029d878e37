package server

import (
	"errors"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/safety"
)

// identify learns which server answers on this lane: for the first time, or after a call that failed with
// cause. Connecting takes several round trips, so rounds wait longer while it goes on (see ConnectedSince).
// They do not for a server that has just failed or timed out, which is likely to do so again.
func (l *Lane) identify(cause error) error {
	s := l.shared
	if l.Failure() == nil && !errors.Is(cause, os.ErrDeadlineExceeded) {
		l.connectedAt.Store(int64(Forever))
	}
	if l.Opened != nil && l.openedSince.IsZero() {
		l.openedSince = time.Now()
	}
	id, err := l.readIdentity()
	if err != nil {
		return s.Advise(err)
	}
	if l.Failure() != nil {
		// The look-ups that failed in the same outage say nothing of this server. Its votes go by
		// the age of the last one that named it, and the batch waits for another if that is too old.
		l.lookUps.failure.Store(nil)
	}
	l.witness.meet(id)
	l.Opened = nil
	l.noteConnected()
	s.OnIdentity()
	return nil
}

// readIdentity asks the server who it is. After a restart the pool may hold as many dead connections as there
// were batches in flight, and each fails once, so it tries until it is past them.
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
	s := l.shared
	link := Link{l.ctx, l.client, func(pipe redis.Pipeliner) error {
		_, _, err := l.call(pipe)
		return err
	}}
	memory, record := newInfoCall(l.ctx, "memory"), s.newRecordRead(l.ctx) // a server may lack the section
	further := []redis.Cmder{memory}
	if l.Opened != nil && !s.InGroup {
		further = append(further, record.fields, record.now)
	}
	id, err := link.Identity(s.Layout.Cluster, further...)
	if err != nil {
		return id, err
	}
	if InfoField(memory.Val(), "maxmemory") != "0" {
		id.EvictionPolicy = InfoField(memory.Val(), "maxmemory_policy")
	}
	if l.Opened != nil {
		l.takeOpeningAsLookUp(link, id, record)
	}
	return id, nil
}

// takeOpeningAsLookUp lets the lane's first connection serve as its first look-up, since it has only just been
// dialled. That spares a new client a second connection before its first lock, unless the roll has to be
// called.
func (l *Lane) takeOpeningAsLookUp(link Link, id *safety.Identity, record recordRead) {
	found := safety.LookUp{Since: l.openedSince, Server: id, Final: true}
	if !l.shared.InGroup {
		call, err := l.shared.beginRollCall(link, id, record)
		if err != nil || !call.hasPassedAlready() {
			return
		}
		found = call.LookUp(l.openedSince)
	}
	l.lookUps.accept(l.Opened(found))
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
