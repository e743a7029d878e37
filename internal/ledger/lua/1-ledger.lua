-- The files of this folder, joined in order, are one script. It runs a batch of
-- requests against one ledger; docs/protocol.md gives the stored layout.
--
--   KEYS   the ledger, then each request's plain keys
--   ARGV   the identity that the client believes this server to have ('' for best
--          effort), the client's MaxTTL in ms, the note of its list of masters, then
--          one string per request
--   reply  this server's time, the ledger's state ('' if it is admitted, with the
--          client's own MaxTTL and list), then a position and a result for each
--          request that was not simply done
--
-- A name in braces after a dollar sign is a field of the table in fields.go. It becomes
-- the field's first and last position, or with # before it, its width. One with
-- a capital letter is a constant of script.go.
--
-- Times and tokens are microseconds. Lua prints only 14 digits of a number, so
-- they are stored as 16 digits, which also compare correctly as strings.

local call, sub, byte, format = redis.call, string.sub, string.byte, string.format
local KEYS, ARGV, tonumber, unpack = KEYS, ARGV, tonumber, unpack

local LEDGER = KEYS[1] -- also the value of every plain key that the ledger stands behind
local OWN = 'quorate:v1:' -- begins each field that is not a name's; no name contains it
local MARKER, QUARANTINE, STAMP = 'quorate:v1:marker', 'quorate:v1:quarantine', 'quorate:v1:stamp'
local MAXTTL, TTLCAP = 'quorate:v1:maxttl', 'quorate:v1:ttlcap'
local TOP, FLOOR = 'quorate:v1:top', 'quorate:v1:floor'
local MASTERS, LATEST, HEIR = 'quorate:v1:masters', 'quorate:v1:latest', 'quorate:v1:heir'
local NOTES = 'quorate:v1:lists'
local ZERO, NO_REMAIN = '0000000000000000', '00000000000'
local FIRST_OP, OWN_FIELDS = 4, 9
local SECOND = 1000000

-- A lower-case verb has one key, and may take a shortcut.
local ACQUIRE, RENEW, RELEASE = 97, 110, 114 -- a, n, r
local LISTS = 42 -- *, which begins the record of a name that has more than a lone vote

-- One read serves the ledger's state and every shortcut.
local fields, plainKeys = { MARKER, QUARANTINE, MAXTTL, TTLCAP, TOP, FLOOR, MASTERS, LATEST, NOTES }, {}
do
  local f, p, key = OWN_FIELDS, 0, 2
  for i = FIRST_OP, #ARGV do
    local op = ARGV[i]
    local verb = byte(op)
    if verb == ACQUIRE then
      fields[f + 1], fields[f + 2] = KEYS[key], sub(op, ${bid.bucket})
      f, key = f + 2, key + 1
    elseif verb == RELEASE or verb == RENEW then
      f, p = f + 1, p + 1
      fields[f], plainKeys[p] = KEYS[key], KEYS[key]
      key = key + 1
    else
      key = key + tonumber(sub(op, ${header.keys}))
    end
  end
end
local stored = call('HMGET', LEDGER, unpack(fields))
local marker, quarantine = stored[1], stored[2]
local maxTTL, ttlCap = tonumber(stored[3] or 0), tonumber(stored[4] or 0)
local top, floor = stored[5] or ZERO, stored[6] or ZERO
local masters, notes = stored[7], stored[9]
local latest = tonumber(stored[8] or 0) -- no vote was written over a SECOND after this

-- To a best-effort client the ledger is always admitted, with that client's own settings.
-- So it writes nothing that says whether the ledger may vote for others.
local bestEffort = ARGV[1] == ''
if bestEffort then
  marker, quarantine = '', false
  maxTTL, ttlCap = tonumber(ARGV[2]), tonumber(ARGV[2])
end

local time = call('TIME')
local now = time[1] * SECOND + time[2]
local NOW = format('%016d', now)

-- An identity is the run id, and after a promotion also the history that ended
-- then. The server forgets that second part when it frees its backlog, which
-- loses no data; so a marker with more than the identity still matches.
local identity = ARGV[1]
local own = marker == identity or (marker and sub(marker, 1, #identity + 1) == identity .. ':')

local start, length = now, 0 -- of the quarantine
if own and quarantine then
  local stamped = tonumber(sub(quarantine, ${quarantine.start}))
  own = stamped <= now -- a start in the future times nothing, and is stamped anew
  if own then start, length = stamped, tonumber(sub(quarantine, ${quarantine.length})) end
end
local admitted = own and not quarantine

-- A retired ledger has left its votes to an heir, and is never admitted. Its length is
-- the time until every client knows the heir; then it may be stamped anew.
local heir = false
if own and quarantine then
  local began, named, wait = string.match(call('HGET', LEDGER, HEIR) or '', '^(%d+) (%S+) (%d+)$')
  if began == sub(quarantine, ${quarantine.start}) then heir, length = named, tonumber(wait) end
end
