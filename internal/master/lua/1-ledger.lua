-- The files of this folder, joined in order, are one script. It runs a batch of
-- operations against one ledger; docs/protocol.md gives the stored layout.
--
--   KEYS   the ledger, then each operation's plain keys
--   ARGV   the identity that the client believes this server to have, the
--          client's MaxTTL in ms, then one string per operation (see op.go)
--   reply  this server's time, the ledger's state ('' if it may vote), then a
--          position and a result for each operation that was not simply done
--
-- Times and tokens are microseconds. Lua prints only 14 digits of a number, so
-- they are stored as 16 digits, which also compare correctly as strings.

local call, sub, byte, format = redis.call, string.sub, string.byte, string.format
local KEYS, ARGV, tonumber, unpack = KEYS, ARGV, tonumber, unpack

local LEDGER = KEYS[1] -- also the value of every plain key that the ledger stands behind
local OWN = 'quorate:v1:' -- begins each field that is not a name's; no name contains it
local MARKER, QUARANTINE = 'quorate:v1:marker', 'quorate:v1:quarantine'
local MAXTTL, TTLCAP = 'quorate:v1:maxttl', 'quorate:v1:ttlcap'
local TOP, FLOOR = 'quorate:v1:top', 'quorate:v1:floor'
local ZERO = '0000000000000000'

-- A lower-case verb has one key, and may take a shortcut.
local ACQUIRE, RENEW, RELEASE = 97, 110, 114 -- a, n, r
local PROBE = 80 -- P

-- One read serves the ledger's state and every shortcut.
local fields, plainKeys = { MARKER, QUARANTINE, MAXTTL, TTLCAP, TOP, FLOOR }, {}
do
  local f, p, key = 6, 0, 2
  for i = 3, #ARGV do
    local op = ARGV[i]
    local verb = byte(op)
    if verb == ACQUIRE then
      fields[f + 1], fields[f + 2] = KEYS[key], sub(op, 68, 81)
      f, key = f + 2, key + 1
    elseif verb == RELEASE or verb == RENEW then
      f, p = f + 1, p + 1
      fields[f], plainKeys[p] = KEYS[key], KEYS[key]
      key = key + 1
    else
      key = key + tonumber(sub(op, 2, 4))
    end
  end
end
local stored = call('HMGET', LEDGER, unpack(fields))
local marker, quarantine = stored[1], stored[2]
local maxTTL, ttlCap = tonumber(stored[3] or 0), tonumber(stored[4] or 0)
local top, floor = stored[5] or ZERO, stored[6] or ZERO

local time = call('TIME')
local now = time[1] * 1000000 + time[2]

-- An identity is the run id, and after a promotion also the history that ended
-- then. The server forgets that second part when it frees its backlog, which
-- loses no data; so a marker with more than the identity still matches.
local identity = ARGV[1]
local own = marker == identity or (marker and sub(marker, 1, #identity + 1) == identity .. ':')

local left = 0 -- of the quarantine
if own and quarantine then
  local start = tonumber(sub(quarantine, 1, 16))
  left = math.max(0, start + tonumber(sub(quarantine, 18)) - now)
  own = start <= now -- a start in the future times nothing, and is stamped anew
end
local voting = own and not quarantine and tonumber(ARGV[2]) >= maxTTL

-- What a stamp or an admission must still find, for it to apply. The server is
-- part of it, since the length of a quarantine depends on which server it is.
local function seal()
  return identity .. '/' .. (marker or '-') .. '/' .. (quarantine or '-')
end

local function describe()
  local state = not own and 'unmarked' or quarantine and 'quarantined' or 'admitted'
  return format('%s %d %d %d %s %s', state, left, maxTTL, ttlCap, top, seal())
end

local reply = { now, voting and '' or describe() }
