package fence

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/eviction"
)

// guard begins each script. An evicted key has lost its token or version, and would
// accept any.
var guard = eviction.Guard + `
if redis.call('EXISTS', KEYS[1]) == 0 then
  local refusal = refuseIfEvicting()
  if refusal then return refusal end
end`

// The scripts store and return a token only as the string that it came as, since
// Lua prints a number with 14 digits.
var (
	claimScript = redis.NewScript(guard + `
local seen, value = unpack(redis.call('HMGET', KEYS[1], 'token', 'value'))
if seen and tonumber(seen) > tonumber(ARGV[1]) then return {seen} end
redis.call('HSET', KEYS[1], 'token', ARGV[1])
return {ARGV[1], value or ''}`)

	// A copy of a write that is sent again, or arrives late, must neither be called
	// stale nor undo the same holder's next write. So each holder's are numbered.
	setScript = redis.NewScript(guard + `
local seen, writer, write = unpack(redis.call('HMGET', KEYS[1], 'token', 'writer', 'write'))
if writer == ARGV[2] and write == ARGV[3] then return ARGV[1] end
if seen and tonumber(seen) > tonumber(ARGV[1]) then return seen end
if writer ~= ARGV[2] or tonumber(write) < tonumber(ARGV[3]) then
  redis.call('HSET', KEYS[1], 'token', ARGV[1], 'writer', ARGV[2], 'write', ARGV[3], 'value', ARGV[4])
end
return ARGV[1]`)

	process = rand.Text()
	writes  atomic.Int64
)

var swapScript = guard + `
local version, token = unpack(redis.call('HMGET', KEYS[1], 'version', 'token'))
if token then return redis.error_reply('ERR the key is fenced, so it must be written with Set') end
if (version or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'value', ARGV[2])
return redis.call('HINCRBY', KEYS[1], 'version', 1)`

// Get claims key for token and returns its value, which is "" if it has none. From
// then on lower tokens get [ErrStale].
func Get(ctx context.Context, rdb redis.UniversalClient, key string, token int64) (string, error) {
	if err := checkToken(token); err != nil {
		return "", onKey(key, err)
	}
	reply, err := eviction.Run(ctx, rdb, key, func(checked bool) *redis.Cmd {
		return claimScript.Run(ctx, rdb, []string{key}, token, checked)
	}).StringSlice()
	if err == nil {
		err = judge(token, reply[0])
	}
	if err != nil {
		return "", onKey(key, err)
	}
	return reply[1], nil
}

// Set claims key for token and writes its value, or returns [ErrStale]. A holder
// may write any number of times. After a network error the write may have happened.
func Set(ctx context.Context, rdb redis.UniversalClient, key string, token int64, value string) error {
	if err := checkToken(token); err != nil {
		return onKey(key, err)
	}
	writer := process + ":" + strconv.FormatInt(token, 10)
	write := writes.Add(1)
	seen, err := eviction.Run(ctx, rdb, key, func(checked bool) *redis.Cmd {
		return setScript.Run(ctx, rdb, []string{key}, token, writer, write, value, checked)
	}).Text()
	if err == nil {
		err = judge(token, seen)
	}
	return onKey(key, err)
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
			cmd := redis.NewCmd(ctx, "eval", swapScript, 1, key, fields["version"], value, checked)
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

// judge compares a token with the one that a script says is in force.
func judge(token int64, inForce string) error {
	seen, err := strconv.ParseInt(inForce, 10, 64)
	if err == nil && seen != token {
		return stale(token, seen)
	}
	return err
}

func onKey(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("fence: key %q: %w", key, err)
}
