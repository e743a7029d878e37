// Package locks puts Quorate and its peers behind one interface, each used as its
// own documentation advises.
package locks

import (
	"context"
	"time"
)

// TTL is every library's lease length, unless its name says that it has its defaults.
const TTL = 10 * time.Second

// Library makes clients. Each stands for one process, with connections of its own.
type Library struct {
	Name    string
	Connect func(ctx context.Context, addrs []string) (Client, error)
}

// Client is safe for concurrent use.
type Client interface {
	// Lock waits for the lock.
	Lock(ctx context.Context, name string) (Held, error)
	Close() error
}

// Trier is a Client that can ask without waiting.
type Trier interface {
	// Try reports whether it got the lock, which it then keeps. A refusal is no error.
	Try(ctx context.Context, name string) (won bool, err error)
}

// Held is a lock that has been taken.
type Held interface {
	Unlock(ctx context.Context) error
}

type unlockFunc func(context.Context) error

func (f unlockFunc) Unlock(ctx context.Context) error { return f(ctx) }
