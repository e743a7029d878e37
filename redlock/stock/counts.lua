-- The arguments of a call, and the item's hash; docs/reference/storage.md has the layout. This follows
-- records.lua. The eviction guard owns the last argument.
--
-- Beside the counts and tokens, the hash has these fields:
--
--   indexed    is there once the item has an index
--   server     the stamp of the server on which the item was counted
--   recount    the token of the last recount
--   uncounted  is there while a recount is needed
--
-- An item that an earlier release stored has no stamp, and gets that of the first server on which it
-- is used.
local verb, segments, retention = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local quantity, caller, token = tonumber(ARGV[4]), ARGV[5], ARGV[6]
local isDurable, hasBooks = ARGV[7] == '1', ARGV[8] == '1'
-- These are the item's stamp and last recount, as the calling process last saw them.
local knownStamp, knownRecount = ARGV[9], tonumber(ARGV[10])
local list = {unpack(ARGV, 11, #ARGV - 1)}

local fields = {}
for i = 1, segments do fields[i] = string.format('left:%d', i - 1) end
for i = 1, segments do fields[segments + i] = string.format('token:%d', i - 1) end
local stored = redis.call('HMGET', hash, 'segments', 'indexed', 'server', 'recount', 'uncounted', unpack(fields))
local storedSegments, hadIndex, stamp, recount, uncounted = unpack(stored, 1, 5)
local isStocked = storedSegments ~= false
if isStocked and storedSegments ~= ARGV[2] then return {'segments', storedSegments} end

if not isStocked then
  local refusal = refuseIfEvicting()
  if refusal then return refusal end
end

local left, tokens, total = {}, {}, 0
for i = 1, segments do
  left[i], tokens[i] = tonumber(stored[5 + i] or 0), tonumber(stored[5 + segments + i] or 0)
  total = total + left[i]
end

local function reply(outcome, detail)
  return {outcome, detail or '', left, tokens, stamp or '', tonumber(recount or 0)}
end

local writes = {}
local function write(field, value)
  writes[#writes + 1] = field
  writes[#writes + 1] = value
end

local function add(i, amount)
  left[i] = left[i] + amount
  write(fields[i], string.format('%d', left[i]))
end

-- spread adds amount evenly. What does not divide goes to the emptiest segments.
local function spread(amount)
  local order = {}
  for i = 1, segments do order[i] = i end
  table.sort(order, function(a, b) return left[a] < left[b] or left[a] == left[b] and a < b end)
  for rank, i in ipairs(order) do
    add(i, math.floor(amount / segments) + (rank <= amount % segments and 1 or 0))
  end
  redis.call('HSET', hash, 'segments', ARGV[2], unpack(writes))
end

-- claimAll notes the token of each segment in the list, which has a segment from 0 and then its
-- token. If a segment has seen a higher one, it returns that and the refused one.
-- A token stays the string that it came as, since Lua prints a number with 14 digits.
local function claimAll()
  for i = 1, #list, 2 do
    local segment, own = list[i], list[i + 1]
    local seen = tokens[segment + 1]
    if seen > tonumber(own) then return seen, tonumber(own) end
    write('token:' .. segment, own)
  end
  return nil
end

