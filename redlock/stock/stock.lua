-- One change to one stock; docs/stock.md has the layout. Every check comes before
-- the first change to a count, and a second copy of a call changes nothing.
-- It follows records.lua and the eviction guard, which owns the last argument.
-- The reply is {outcome, detail, each segment's count, each segment's token}.
local verb, segments, retention = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local quantity, caller, token = tonumber(ARGV[4]), ARGV[5], ARGV[6]
local locked = {unpack(ARGV, 7, #ARGV - 1)}

local fields = {'segments'}
for i = 1, segments do fields[i + 1] = string.format('left:%d', i - 1) end
for i = 1, segments do fields[segments + i + 1] = string.format('token:%d', i - 1) end
fields[#fields + 1] = 'indexed'
local stored = redis.call('HMGET', hash, unpack(fields))
if stored[1] and stored[1] ~= ARGV[2] then return {'segments', stored[1]} end

local hadIndex = stored[#fields]
if not stored[1] then
  local refusal = refuseIfEvicting()
  if refusal then return refusal end
end
if hasIndex and not hadIndex then return {'lost', hash} end
if hadIndex and not hasIndex and verb ~= 'count' then return {'lost', index} end

local left, tokens, total = {}, {}, 0
for i = 1, segments do
  left[i], tokens[i] = tonumber(stored[i + 1] or 0), tonumber(stored[segments + i + 1] or 0)
  total = total + left[i]
end

local function reply(outcome, detail) return {outcome, detail or '', left, tokens} end
if verb == 'count' then return reply('done') end

-- Pruning comes first, since a store that is full allows a script that begins by deleting.
local pruning = prune()
if verb == 'prune' then return reply(pruning) end

local text = readRecord()
if not text then return reply('lostrecord') end
local state, recorded, recorder = string.match(text, '^(%a+) (%d+) (%w*)$')

local function record(newState, amount)
  writeRecord(string.format('%s %d %s', newState, amount, caller), retention)
end

local writes = {}
local function write(field, value)
  writes[#writes + 1] = field
  writes[#writes + 1] = value
end

local function add(i, amount)
  left[i] = left[i] + amount
  write(fields[i + 1], string.format('%d', left[i]))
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

if verb == 'giveback' then
  local amount = tonumber(recorded or 0)
  -- An unknown order is recorded too, since its take may still be on its way.
  if state ~= 'returned' then record('returned', amount) end
  if state == 'taken' then spread(amount) end
  return reply(amount > 0 and 'done' or 'noorder')
end

if state == 'returned' then return reply('returned') end
if state and tonumber(recorded) ~= quantity then return reply('mismatch', recorded) end
if state then return reply(recorder == caller and 'done' or 'repeat') end

if verb == 'restock' then
  if total + quantity > 1e12 then return reply('full') end
  record('added', quantity)
  spread(quantity)
  return reply('done')
end

if not stored[1] then return reply('unstocked') end
if verb == 'look' then return reply(total < quantity and 'soldout' or 'open') end

-- What remains is claim and take, under the locks. A token stays the string that it
-- came as, since Lua prints a number with 14 digits.
local within = 0
for _, segment in ipairs(locked) do
  local seen = tokens[segment + 1]
  if seen > tonumber(token) then return reply('stale', string.format('%d', seen)) end
  write('token:' .. segment, token)
  within = within + left[segment + 1]
end
if total < quantity then return reply('soldout') end
if within < quantity then return reply('short') end

if verb == 'take' then
  local owed = quantity
  for _, segment in ipairs(locked) do
    local part = math.min(owed, left[segment + 1])
    add(segment + 1, -part)
    owed = owed - part
  end
  record('taken', quantity)
end
redis.call('HSET', hash, unpack(writes))
return reply(verb == 'take' and 'done' or 'open')
