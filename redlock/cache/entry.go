package cache

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

// entry is what a key holds. docs/reference/storage.md gives the format, which later releases must
// keep reading. All of a key's state is in that one key, so any key suits a Redis Cluster. A claim's
// time is the server's, and its token is 0 if the loader has no lock.
type entry string

const (
	absent   entry = ""
	notFound entry = "qc1:n:"

	valueHeader = "qc1:v:" // then the value
	claimHeader = "qc1:c:" // then token:seconds.microseconds
)

func (e entry) has(header string) bool { return strings.HasPrefix(string(e), header) }

// settled reports whether the entry answers a Get.
func (e entry) settled() bool { return e.has(valueHeader) || e == notFound }

func (e entry) value() []byte { return []byte(e[len(valueHeader):]) }

func parseEntry(text string, err error) (entry, error) {
	switch e := entry(text); {
	case errors.Is(err, redis.Nil):
		return absent, nil
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		return absent, ErrForeignKey
	case err != nil:
		return absent, err
	case e.settled() || e.has(claimHeader):
		return e, nil
	default:
		return absent, ErrForeignKey
	}
}

func (c *Cache) read(ctx context.Context, key string) (entry, error) {
	return parseEntry(c.rdb.Get(ctx, key).Result())
}

// A loader claims the key before it reads the source, and stores only over that same
// claim. Comparing tokens at the store would not do: expiry, eviction and Invalidate
// take the newer token away with the key.
//
// The server's time makes each claim unique. Otherwise a delayed copy of this call
// could put back a claim that Invalidate had removed. The token stays a string,
// since Lua would print only 14 of its digits.
var claimScript = redis.NewScript(`
local entry = redis.call('GET', KEYS[1])
if entry then
  local token = string.match(entry, '^qc1:c:(%d+):')
  if not token or token == ARGV[1] then return entry end
  if tonumber(token) > tonumber(ARGV[1]) then return false end
end
local now = redis.call('TIME')
entry = 'qc1:c:' .. ARGV[1] .. ':' .. now[1] .. '.' .. now[2]
redis.call('SET', KEYS[1], entry, 'PX', ARGV[2])
return entry`)

// claim returns the key's settled entry, or else the caller's claim, or absent if
// a later loader has claimed it.
func (c *Cache) claim(ctx context.Context, key string, token int64) (entry, error) {
	return parseEntry(claimScript.Run(ctx, c.rdb, []string{key}, token, c.timeout.Milliseconds()).Text())
}

var settleScript = redis.NewScript(`
if redis.pcall('GET', KEYS[1]) ~= ARGV[1] then return 0 end
if ARGV[2] == '' then return redis.call('DEL', KEYS[1]) end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return 1`)

// settle replaces a claim with an entry, which may be absent, if the claim stands.
func (c *Cache) settle(ctx context.Context, key string, claim, with entry) (bool, error) {
	return settleScript.Run(ctx, c.rdb, []string{key}, string(claim), string(with), c.lifetime(with)).Bool()
}

var dropScript = redis.NewScript(`
if redis.call('EXISTS', KEYS[1]) == 0 then return false end
local header = redis.call('GETRANGE', KEYS[1], 0, 5)
if string.match(header, '^qc1:[vnc]:') then redis.call('DEL', KEYS[1]) end
return header`)

func (c *Cache) drop(ctx context.Context, key string) error {
	_, err := parseEntry(dropScript.Run(ctx, c.rdb, []string{key}).Text())
	return err
}
