package fence

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/eviction"
	"github.com/quorate/quorate/internal/rewind"
	"github.com/quorate/quorate/redlock"
)

// guard begins each script. An evicted key has lost its token or version, and would
// accept any.
var guard = eviction.Guard + `
if redis.call('EXISTS', KEYS[1]) == 0 then
  local refusal = refuseIfEvicting()
  if refusal then return refusal end
end
`

var (
	//go:embed claim.lua
	claimSource string
	claimScript = redis.NewScript(guard + rewind.Guard + claimSource)

	swapScript = guard + `
local version, token, value = unpack(redis.call('HMGET', KEYS[1], 'version', 'token', 'value'))
if token then return redis.error_reply('ERR the key is fenced, so it must be written with Set') end
if (version or '') ~= ARGV[1] then return 0 end
-- A store that goes back in time gives the same version to another value.
if (value or '') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], 'value', ARGV[3])
return redis.call('HINCRBY', KEYS[1], 'version', 1)`

	// These number the writes of this process.
	process = rand.Text()
	writes  atomic.Int64

	// lastStamp is that of the server which last asked for a lease. Offering it unasked saves
	// a round trip for each new key. Any stamp is safe to offer, since a lease is checked after it.
	lastStamp atomic.Pointer[string]
)

// Option configures one call of [Get] or [Set].
type Option func(*access)

// DurableStore says that the Redis never loses a write that it has acknowledged, in a restart or
// in a failover. The call then does not check who the server is. If that is untrue, a stale holder
// can write. Give it to every call on the key.
func DurableStore() Option { return func(a *access) { a.durable = true } }

// Get claims key for token and returns its value, which is "" if it has none. From
// then on lower tokens get [ErrStale].
//
// Pass the lease's context, or one made from it. A Redis that has restarted or failed over may have
// forgotten a later holder's claim, and only the lease can show that there was none. Without it, the
// first token that comes to each key afterwards gets ErrStale.
//
// Even without the lease's context, a key that is missing, or was last written by a version that
// stored no server, accepts any token that is not below the stored one.
func Get(ctx context.Context, rdb redis.UniversalClient, key string, token int64, opts ...Option) (string, error) {
	value, err := access{key: key, token: token}.run(ctx, rdb, opts)
	return value, onKey(key, err)
}

// Set claims key for token as [Get] does and writes its value, or returns [ErrStale]. A holder
// may write any number of times. After a network error the write may have happened.
//
// A Set that go-redis sends again, or that arrives late, never undoes a later one. But the write may
// have happened even after ErrStale, if its reply was lost and the next holder wrote before go-redis
// sent it again.
func Set(ctx context.Context, rdb redis.UniversalClient, key string, token int64, value string, opts ...Option) error {
	writer := process + ":" + strconv.FormatInt(token, 10)
	_, err := access{key: key, token: token, writer: writer, write: writes.Add(1), value: value}.run(ctx, rdb, opts)
	return onKey(key, err)
}

// access is one Get, or with a writer one Set.
type access struct {
	key           string
	token         int64
	durable       bool
	writer, value string
	write         int64
}

// maxStamps bounds how often a call starts again because another server has answered.
const maxStamps = 4

func (a access) run(ctx context.Context, rdb redis.UniversalClient, opts []Option) (value string, err error) {
	if err := checkToken(a.token); err != nil {
		return "", err
	}
	for _, opt := range opts {
		if opt == nil {
			return "", fmt.Errorf("%w: an option is nil", redlock.ErrConfig)
		}
		opt(&a)
	}
	lease, hasLease := redlock.FromContext(ctx)
	hasLease = hasLease && lease.Token() == a.token
	stamp := lastStamp.Load()
	for range maxStamps {
		// The stamp was read before this check. So if the lease is valid, no later holder
		// had a token before that server began its term, and none can have been forgotten.
		vouchedFor := ""
		if hasLease && stamp != nil && lease.Err() == nil {
			vouchedFor = *stamp
		}
		reply, err := a.send(ctx, rdb, hasLease, vouchedFor).StringSlice()
		if err != nil {
			return "", err
		}
		outcome, detail := reply[0], reply[1]
		if outcome != "unsure" {
			return a.result(outcome, detail)
		}
		stamp = &detail
		lastStamp.Store(stamp)
		if lease.Err() != nil {
			return "", fmt.Errorf("%w: its lease has ended, and the store may have forgotten the next holder's claim", ErrStale)
		}
	}
	return "", fmt.Errorf("%w: %d servers in turn have answered for the store, which must be one primary", redlock.ErrConfig, maxStamps)
}

func (a access) send(ctx context.Context, rdb redis.UniversalClient, hasLease bool, vouchedFor string) *redis.Cmd {
	return rewind.Run(ctx, rdb, a.durable, "fence.DurableStore", func(durable bool) *redis.Cmd {
		return eviction.Run(ctx, rdb, a.key, func(checked bool) *redis.Cmd {
			return claimScript.Run(ctx, rdb, []string{a.key}, a.token, a.writer, a.write, a.value, durable, hasLease, vouchedFor, checked)
		})
	})
}

func (a access) result(outcome, detail string) (value string, err error) {
	switch outcome {
	case "stale":
		seen, err := strconv.ParseInt(detail, 10, 64)
		return "", cmp.Or(err, stale(a.token, seen))
	case "spent":
		return "", fmt.Errorf("%w, or may be: the store has restarted or failed over, and may have forgotten a later holder's claim: "+
			"lock again, and pass the lease's context to be spared this", ErrStale)
	}
	return detail, nil
}

// Peek returns key's value, or "", and claims nothing. It is for readers that hold
// no lock, and will write nothing that depends on it.
func Peek(ctx context.Context, rdb redis.UniversalClient, key string) (string, error) {
	fields, err := read(ctx, rdb, key)
	return fields["value"], onKey(key, err)
}

// read returns key's fields, which are none for a new key.
func read(ctx context.Context, rdb redis.UniversalClient, key string) (map[string]string, error) {
	fields, err := rdb.HGetAll(ctx, key).Result()
	if err == nil && len(fields) == 0 {
		err = eviction.Check(ctx, rdb, key)
	}
	return fields, err
}

// Update replaces key's value, at first "", by what change makes of it, with no
// lock. If another writer comes between, it calls change again, and in the end
// returns [ErrConflict]. An error from change writes nothing. After a network error
// the update may have happened, but never twice.
func Update(ctx context.Context, rdb redis.UniversalClient, key string, change func(old string) (string, error)) error {
	return onKey(key, retry(ctx, func() error {
		fields, err := read(ctx, rdb, key)
		if err != nil {
			return err
		}
		value, err := change(fields["value"])
		if err != nil {
			return err
		}
		swap := eviction.Run(ctx, rdb, key, func(checked bool) *redis.Cmd {
			cmd := redis.NewCmd(ctx, "eval", swapScript, 1, key, fields["version"], fields["value"], value, checked)
			cmd.SetErr(rdb.Process(ctx, sentOnce{cmd}))
			return cmd
		})
		if err := swap.Err(); err != nil {
			return err
		}
		if swap.Val() == int64(0) {
			return errOvertaken
		}
		return nil
	}))
}

// sentOnce keeps go-redis from sending a swap again after a lost reply. The copy
// would take the first one's version for a rival's, and the change be made twice.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }

func onKey(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("fence: key %q: %w", key, err)
}
