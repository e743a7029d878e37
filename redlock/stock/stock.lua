-- One change to one stock. This follows counts.lua, whose list has the locked segments and their tokens.
-- Every check comes before the first change to a count, and a second copy of a call
-- changes nothing.
--
-- An order's record is "taken <n> <random id of the call>", with r<token> behind it after a recount,
-- or "returned <n> ". A restock's is "added <n> ". The last two end in a space.
local recordKey = KEYS[3]

if hasIndex and not hadIndex then return {'lost', hash} end
if hadIndex and not hasIndex and verb ~= 'count' then return {'lost', index} end

-- Pruning comes first, since a store that is full allows a script that begins by deleting.
if verb ~= 'count' then
  local pruning, reason = prune()
  if verb == 'prune' then return {pruning, reason or ''} end
end

if uncounted then return {'uncounted', ''} end
-- A missing item may be one that the store has lost, so the books are asked if there are any.
if hasBooks and not isStocked and not recount then return {'uncounted', ''} end

-- A store that comes back empty has no stamp left, and a Restock may have begun the item anew.
-- A process that knew the item on another server then finds that nobody has recounted it since.
local function hasMovedWithoutARecount(current)
  if knownStamp == '' or knownStamp == current or tonumber(recount or 0) > knownRecount then return false end
  local _, isSame = compareStamp(knownStamp)
  return not isSame
end

if not isDurable then
  local current, isSame = compareStamp(stamp)
  if not current then return refuseAnonymous() end
  if stamp and not isSame or hasMovedWithoutARecount(current) then
    redis.pcall('HSET', hash, 'uncounted', '0') -- a store that takes no writes still answers
    return {'uncounted', ''}
  end
  if current ~= stamp and (isStocked or verb == 'restock') then
    redis.pcall('HSET', hash, 'server', current) -- if this fails, so does any change to a count
    stamp = current
  end
end

if verb == 'count' then return reply('done') end

local text = readRecord(recordKey)
if not text then return reply('lostrecord') end
local state, recorded, recorder, recordedRecount = string.match(text, '^(%a+) (%d+) ([%u%d]*)r?(%d*)$')

local function record(newState, amount)
  local afterRecount = newState == 'taken' and recount and 'r' .. recount or ''
  writeRecord(recordKey, string.format('%s %d %s%s', newState, amount, caller, afterRecount), retention)
end

-- The last recount has renewed the record of each order that it counted as sold. The items
-- of any other earlier order are in the count again, so that order has none to keep or to give back.
if state == 'taken' and recordedRecount ~= (recount or '') then state, recorded = 'returned', 0 end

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

local function shortage()
  if not isStocked then return 'unstocked' end
  if total < quantity then return 'soldout' end
  return nil
end

if verb == 'look' then return reply(shortage() or 'open') end

-- What remains is claim and take, under the locks.
local higher, refused = claimAll()
if higher and higher == refused + 1 then return reply('spent') end
if higher then return reply('stale', string.format('%d', higher)) end

local within = 0
for i = 1, #list, 2 do within = within + left[list[i] + 1] end
if within < quantity then
  -- A late copy of a refused take must not succeed after a restock, so its tokens are spent.
  -- The next holder's are higher by one at least.
  if verb == 'take' then
    for i = 1, #list, 2 do redis.call('HSET', hash, 'token:' .. list[i], string.format('%d', list[i + 1] + 1)) end
  end
  return reply(shortage() or 'short')
end

if verb == 'take' then
  local owed = quantity
  for i = 1, #list, 2 do
    local part = math.min(owed, left[list[i] + 1])
    add(list[i] + 1, -part)
    owed = owed - part
  end
  record('taken', quantity)
end
redis.call('HSET', hash, unpack(writes))
return reply(verb == 'take' and 'done' or 'open')
