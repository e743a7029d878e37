-- How a script is called. It runs a batch of requests against one ledger. ../doc.go introduces the
-- terms, and docs/reference/storage.md gives the stored layout.
--
--   KEYS   the ledger, then each request's plain keys
--   ARGV   the identity that the client believes this server to have ('' for best
--          effort), the client's MaxTTL in ms, the note of its list of masters, then
--          one string per request, which the code calls op
--   reply  this server's time, the ledger's state ('' if it is admitted, with the
--          client's own MaxTTL and list), then a position and a result for each
--          request that was not simply done
--
-- Go puts the scripts together, and fills in each name in braces after a dollar sign; script.go says
-- how.
--
-- Times and tokens are microseconds. Lua prints only 14 digits of a number, so they are stored as 16
-- digits, which also compare correctly as strings.

local call, sub, byte, format, match = redis.call, string.sub, string.byte, string.format, string.match
local KEYS, ARGV, tonumber, unpack = KEYS, ARGV, tonumber, unpack

local LEDGER = KEYS[1] -- also the value of every plain key that the ledger stands behind
local FIRST_REQUEST = 4

local OWN = 'quorate:v1:' -- begins each field that is not a name's; no name contains it
local LISTS = 42 -- *, which begins the record of a name that has more than a lone vote
local EXCLUSIVE, SHARED, PERMIT = 'x', 's', 'p'
local NONE, ZERO, SECOND = '-', '0000000000000000', 1000000

local time = call('TIME')
local now = time[1] * SECOND + time[2]
local NOW = format('%016d', now)

local function after(ms) return format('%016d', now + ms * 1000) end

-- Further fields for ledger.lua to read along with the ledger's own, which saves a call. Here and
-- elsewhere, a table starts with nils to reserve room for one request, because growing it is slow.
local alsoRead = { nil, nil }

local reply = { now, '' }

-- Gives the result of the request at a position in ARGV.
local function answer(at, result)
  reply[#reply + 1] = at - FIRST_REQUEST
  reply[#reply + 1] = result
end
