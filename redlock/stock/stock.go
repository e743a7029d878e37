// Package stock sells a limited stock from segments that each have their own lock,
// so that as many orders as there are segments can do their work at once.
//
// The counts live in the caller's Redis, where every change is one script. So a
// process that dies has taken all of its order or none of it. A segment shrinks only
// under its lock, by a write that checks the fencing token; it grows with no lock.
//
// A Redis that restarts or fails over may forget its last orders, and would sell their items
// again. So the item remembers which server it was counted on, and on any other it is refused
// with [ErrUncounted] until [Stock.Recount] has set it right. [WithBooks] makes that automatic.
//
// The store's maxmemory-policy must be noeviction or volatile-*: under allkeys-*, a missing
// key is refused with [redlock.ErrConfig].
//
// If an item's counts or its index is missing while the other is there, calls are refused under any
// policy until a recount, though Count works if the counts are there. If an order's record is missing
// before it is due, calls with its id are refused until then, or until a recount whose books have that
// id. A backup, or a replica that comes or goes, needs no recount.
package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/redlock"
)

var (
	// ErrSoldOut says that all segments together have less than the order asks for.
	ErrSoldOut = errors.New("sold out")
	// ErrNeverStocked says that the store knows of no [Stock.Restock] of the item. It
	// matches ErrSoldOut too.
	ErrNeverStocked error = neverStocked{}
	// ErrMismatch says that an id was used before with another quantity.
	ErrMismatch = errors.New("the id was used with another quantity")
	// ErrGivenBack says that the order has been given back, or was not among the [Books] of a
	// recount since it was taken. It cannot take again.
	ErrGivenBack = errors.New("the order was given back")
	// ErrNoOrder says that the order has taken nothing, that its record has expired, or that
	// it was not among the [Books] of a recount since.
	ErrNoOrder = errors.New("no such order")
	// ErrUncounted says that the store may have forgotten orders, so that the count cannot be
	// trusted until [Stock.Recount]. It does not match ErrSoldOut.
	ErrUncounted = errors.New("the stock must be recounted")
)

type neverStocked struct{}

func (neverStocked) Error() string { return "never stocked" }
func (neverStocked) Unwrap() error { return ErrSoldOut }

// The limits. Anything past one is refused with [redlock.ErrConfig].
const (
	MaxSegments  = redlock.MaxTogether
	MaxNameBytes = 256               // of a name, a prefix or an id
	MaxQuantity  = 1_000_000_000_000 // of an order, and of the stock after a restock
)

// DefaultRetention is how long the ids of orders are remembered without [WithRetention].
const DefaultRetention = 24 * time.Hour

// Stock is the inventory of one item. It is safe for concurrent use, and works best
// when a process shares one, which then steers its orders to different segments.
type Stock struct {
	locks        *redlock.Client
	store        redis.UniversalClient
	name, prefix string
	segments     int
	retention    time.Duration
	firstWait    time.Duration // only tests change it
	books        ReadBooks     // nil without WithBooks
	wantsBooks   bool          // WithBooks was given
	durable      bool
	shelf        *shelf
	lastSeen     atomic.Pointer[sighting]
	// errUncounted is this item's own, so that one which a work returns from another item starts no recount here.
	errUncounted error
}

// Option configures a Stock.
type Option func(*Stock)

// WithRetention sets how long the id of an order is remembered. After that the order
// cannot be given back, and the same id counts as new.
func WithRetention(d time.Duration) Option { return func(s *Stock) { s.retention = d } }

// WithBooks has the stock recount itself whenever the store may have forgotten orders, or does
// not know the item. One process calls read, while the calls of all others wait for it. It runs
// on a goroutine of its own, and for up to a minute after its caller's context has ended.
//
// Each order must then be written to the books by its work, so [Stock.Take] refuses a nil work.
// [New] refuses a nil read.
func WithBooks(read ReadBooks) Option {
	return func(s *Stock) { s.books, s.wantsBooks = read, true }
}

// WithDurableStore says that the store never loses a write that it has acknowledged, in a restart
// or in a failover. The stock then does not check who the server is. If that is untrue, it oversells.
func WithDurableStore() Option { return func(s *Stock) { s.durable = true } }

// WithPrefix puts prefix before the stock's keys and lock names.
func WithPrefix(prefix string) Option { return func(s *Stock) { s.prefix = prefix } }

// New returns the stock of the named item, kept in store. It does no I/O. A stock is
// empty until [Stock.Restock], which also fixes its number of segments.
func New(locks *redlock.Client, store redis.UniversalClient, name string, segments int, opts ...Option) (*Stock, error) {
	s := &Stock{locks: locks, store: store, name: name, segments: segments, retention: DefaultRetention, firstWait: firstWait}
	for _, opt := range opts {
		if opt == nil {
			return nil, s.wrap(invalid("an option is nil"))
		}
		opt(s)
	}
	if err := s.check(); err != nil {
		return nil, s.wrap(err)
	}
	s.shelf = newShelf(segments)
	s.lastSeen.Store(&sighting{})
	s.errUncounted = fmt.Errorf("%w: its store has restarted or failed over, and may have forgotten orders, or a recount is unfinished: "+
		"call Recount with your books, or give WithBooks to have that done by itself", ErrUncounted)
	return s, nil
}

func (s *Stock) check() error {
	switch {
	case s.locks == nil || s.store == nil:
		return invalid("it needs a lock client and a Redis client")
	case s.name == "" || len(s.name) > MaxNameBytes || len(s.prefix) > MaxNameBytes:
		return invalid("the name must have 1 to %d bytes, and the prefix no more", MaxNameBytes)
	case strings.ContainsAny(s.prefix+s.name, "{}"):
		return invalid("the name is the keys' hash tag, so neither it nor the prefix may contain a brace")
	case s.segments < 1 || s.segments > MaxSegments:
		return invalid("%d segments must be from 1 to %d", s.segments, MaxSegments)
	case s.wantsBooks && s.books == nil:
		return invalid("the function given to WithBooks is nil")
	case s.retention < time.Second:
		return invalid("a retention of %v is below a second, too short to outlast a retry", s.retention)
	}
	return nil
}

// Restock adds n, spread evenly over the segments. It adds once per id, however
// often and however much later it is called.
func (s *Stock) Restock(ctx context.Context, id string, n int64) error {
	if err := cmp.Or(checkID(id), checkQuantity(n)); err != nil {
		return s.wrap(err)
	}
	_, err := s.runCounted(ctx, call{verb: restock, id: id, quantity: n})
	return s.wrap(err)
}

// GiveBack returns what an order took, once however often it is called. If the order
// has taken nothing the error is [ErrNoOrder]. Either way its id can take no more, so
// GiveBack also settles a [Stock.Take] whose outcome is unknown.
func (s *Stock) GiveBack(ctx context.Context, order string) error {
	if err := checkID(order); err != nil {
		return s.wrap(err)
	}
	_, err := s.runCounted(ctx, call{verb: giveBack, id: order})
	return s.wrap(err)
}

// Count returns what is left in all segments at one instant. That includes what
// orders whose work is still running are about to take.
func (s *Stock) Count(ctx context.Context) (int64, error) {
	answer, err := s.runCounted(ctx, call{verb: count})
	return answer.left, s.wrap(err)
}

// Prune deletes the records of all orders whose retention has passed, in short steps.
// Orders and restocks do that as they go, so only an item that gets no more needs it.
//
// The record of a restock is never deleted. The script does not declare the keys of the records that
// it deletes. Dragonfly's manual says that it refuses such scripts unless it is started with
// --default_lua_flags=allow-undeclared-keys. This package has not been run on Dragonfly.
func (s *Stock) Prune(ctx context.Context) error {
	for {
		answer, err := s.run(ctx, call{verb: prune})
		if err != nil || answer.settled {
			return s.wrap(err)
		}
	}
}

func checkID(id string) error {
	if id == "" || len(id) > MaxNameBytes {
		return invalid("an id has %d bytes, and must have 1 to %d", len(id), MaxNameBytes)
	}
	return nil
}

func checkQuantity(n int64) error {
	if n < 1 || n > MaxQuantity {
		return invalid("the quantity %d must be from 1 to %d", n, int64(MaxQuantity))
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", redlock.ErrConfig, fmt.Sprintf(format, args...))
}

func (s *Stock) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("stock %.256q: %w", s.name, err)
}
