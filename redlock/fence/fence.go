// Package fence is the resource's side of a fencing token. No lock can stop a
// holder that was paused past its lease; the resource can, by remembering the
// highest token that it has seen and refusing lower ones.
//
// For that to hold, the caller must:
//
//   - Claim before it reads, with [Get] or [Table.Claim]. If only writes were
//     checked, a stale write could land between the next holder's read and its write.
//   - Guard a key or row with one lock name, and send every write through this package.
//   - Give [Get] and [Set] the lease's context, which they need after a restart of the Redis.
//
// A row may be in PostgreSQL ([NewTable], or [NewPgxTable] for pgx's own pool), or in
// MySQL or MariaDB ([NewMySQLTable]). [Table.TriggerSQL] keeps other writers, such as an
// ORM, from lowering its token.
//
// A Redis must have the maxmemory-policy noeviction or volatile-*. Under allkeys-* a
// missing key may have been evicted, and is refused with [redlock.ErrConfig].
//
// [Update] and [Table.Update] need no lock: they write only if the version that
// they read still stands. A key or row is either fenced or versioned, never both.
//
// A call that finds its key missing reads the eviction policy with INFO memory, which costs [Peek] and
// [Update] one more round trip. An ACL that denies INFO gives [redlock.ErrConfig]. A server that shows
// no policy, such as miniredis, is accepted.
package fence

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/quorate/quorate/redlock"
)

var (
	// ErrStale says that the resource has seen a higher token: the lock has had
	// another holder since.
	ErrStale = errors.New("the fencing token is stale")
	// ErrConflict says that an optimistic update lost to another writer in each of
	// its [MaxAttempts], and has changed nothing.
	ErrConflict = errors.New("another writer changed the version first")
)

// MaxAttempts is how often an optimistic update tries.
const MaxAttempts = 16

const (
	tokenLimit               = 1 << 53 // Lua compares exactly below it
	firstPause, longestPause = time.Millisecond, 100 * time.Millisecond
)

func checkToken(token int64) error {
	if token <= 0 || token >= tokenLimit {
		return fmt.Errorf("%w: %d is no fencing token; pass Lease.Token()", redlock.ErrConfig, token)
	}
	return nil
}

func stale(token, seen int64) error {
	return fmt.Errorf("%w: %d is below %d", ErrStale, token, seen)
}

// errOvertaken is one lost attempt. It is not ErrConflict, which the caller's own
// function may return from an update of something else.
var errOvertaken = errors.New("overtaken")

// lostRace is errOvertaken with its cause. It does not unwrap, so that no enclosing
// update takes the cause for a failure of its own transaction.
type lostRace struct{ cause error }

func (l lostRace) Error() string      { return "overtaken: " + l.cause.Error() }
func (lostRace) Is(target error) bool { return target == errOvertaken }

func retry(ctx context.Context, attempt func() error) error {
	for made, pause := 1, firstPause; ; made, pause = made+1, min(2*pause, longestPause) {
		err := attempt()
		if !errors.Is(err, errOvertaken) {
			return err
		}
		if made == MaxAttempts {
			return conflict(err)
		}
		select {
		case <-time.After(rand.N(pause)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func conflict(last error) error {
	if race, explained := errors.AsType[lostRace](last); explained {
		return fmt.Errorf("%w, %d times; the last time: %s", ErrConflict, MaxAttempts, race.cause.Error())
	}
	return fmt.Errorf("%w, %d times", ErrConflict, MaxAttempts)
}
