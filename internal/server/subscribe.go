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

// ParseWake reads a message on a client's own channel, as Subscribe passes it on.
func ParseWake(master int, message string) Wake {
	wake := Wake{Master: master, Seat: -1, HandOff: ledger.ParseHandOff(message), All: message == ""}
	n := copy(wake.Ticket[:], message)
	if wake.HandOff == nil && n < len(message) {
		wake.Seat, _ = strconv.Atoi(message[n:]) // only a hint
	}
	return wake
}

// go-redis never notices a silent link, so an idle subscription is pinged.
const pingAfter = 2 * time.Second

// Subscribe passes a channel's messages on, until the connection or the lane ends, or they are
// no longer wanted. An empty one says that the subscription has begun.
func (l *Lane) Subscribe(channel string, wanted func() bool, receive func(message string)) error {
	sub := l.client.Subscribe(l.ctx, channel)
	hangUp := func() { _ = sub.Close() } // the only way to interrupt its read
	defer hangUp()
	defer context.AfterFunc(l.ctx, hangUp)()
	for pinged := false; wanted(); {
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
			receive("")
		case *redis.Message:
			receive(message.Payload)
		}
	}
	return nil
}
