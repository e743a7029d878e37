package master

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// Wake tells a waiter that a master could now grant it its lock.
type Wake struct {
	Master int
	Ticket ID
	Slot   int // a semaphore's slot that has just come free, or -1
	// All is set, and Ticket is not, when a subscription begins: any wake-up before
	// that was missed.
	All bool
}

const (
	// go-redis never notices a silent link, so an idle subscription is pinged.
	pingAfter = 2 * time.Second
	// Waiters fall back on their timers meanwhile.
	resubscribeAfter, deniedPause = 250 * time.Millisecond, 30 * time.Second
)

// Listen subscribes to this client's wake-ups, if it has not yet. A Cluster passes
// messages on to all its nodes, so the server of any one shard will do.
func (m *Master) Listen(shard int) {
	m.listenShard.Store(int32(shard))
	m.listening.Do(func() { m.listener.Go(m.listen) })
}

func (m *Master) listen() {
	for m.ctx.Err() == nil {
		wait := resubscribeAfter
		l, err := m.topology.lane(int(m.listenShard.Load()))
		if err == nil && l.failure.Load() == nil && redis.HasErrorPrefix(l.subscribe(), "NOPERM") {
			wait = deniedPause
		}
		Sleep(m.ctx, wait)
	}
}

func (l *lane) subscribe() error {
	cfg := l.master.cfg
	sub := l.client.Subscribe(l.ctx, cfg.Layout.wakeChannel(cfg.ClientID))
	hangUp := func() { _ = sub.Close() } // the only way to interrupt its read
	defer hangUp()
	defer context.AfterFunc(l.ctx, hangUp)()

	for pinged := false; ; {
		received, err := sub.ReceiveTimeout(l.ctx, pingAfter)
		if errors.Is(err, os.ErrDeadlineExceeded) && !pinged {
			err, pinged = sub.Ping(l.ctx), true
		} else {
			pinged = false
		}
		if err != nil {
			return err
		}
		switch message := received.(type) {
		case *redis.Subscription:
			cfg.OnWake(Wake{Master: l.master.index, Slot: -1, All: true})
		case *redis.Message:
			wake := Wake{Master: l.master.index, Slot: -1}
			n := copy(wake.Ticket[:], message.Payload)
			if slot, err := strconv.Atoi(message.Payload[n:]); err == nil {
				wake.Slot = slot
			}
			cfg.OnWake(wake)
		}
	}
}
