package server

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/ledger"
)

// Wake tells a waiter that a master could now grant it its lock.
type Wake struct {
	Master int
	Ticket ledger.ID
	Seat   int // a semaphore's seat that has just come free, or -1
	// HandOff is set if the master has granted the lock already.
	HandOff *ledger.HandOff
	// All is set, and Ticket is not, when a subscription begins: any wake-up before
	// that was missed.
	All bool
}

// go-redis never notices a silent link, so an idle subscription is pinged.
const pingAfter = 2 * time.Second

// Subscribe passes this client's wake-ups on, until the connection or the lane ends.
func (l *Lane) Subscribe() error {
	cfg := l.shared.Config
	sub := l.client.Subscribe(l.ctx, cfg.Layout.WakeChannel(cfg.ClientID))
	hangUp := func() { _ = sub.Close() } // the only way to interrupt its read
	defer hangUp()
	defer l.shared.Subscribed.Store(false)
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
			l.shared.Subscribed.Store(true)
			cfg.OnWake(Wake{Master: l.shared.Index, Seat: -1, All: true})
		case *redis.Message:
			wake := Wake{Master: l.shared.Index, Seat: -1, HandOff: ledger.ParseHandOff(message.Payload)}
			n := copy(wake.Ticket[:], message.Payload)
			if wake.HandOff == nil && n < len(message.Payload) {
				wake.Seat, _ = strconv.Atoi(message.Payload[n:]) // only a hint
			}
			cfg.OnWake(wake)
		}
	}
}
