-- One step of a recount, under the locks of all segments. This follows counts.lua.
-- From the first step to the last, the field uncounted has the recount's token, so that
-- every other call is refused and the books stay the only truth.
if recount == token then return reply('done') end -- a late copy of any step

local current, isSame = nil, true
if not isDurable then
  current, isSame = compareStamp(stamp)
  if not current then return refuseAnonymous() end
end

if verb == 'begin' and uncounted ~= token then
  local higher = claimAll()
  if higher then return {'stale', string.format('%d', higher)} end
  createIndex() -- in case it was lost
  redis.call('HSET', hash, 'uncounted', token, unpack(writes))
  if current then
    redis.call('HSET', hash, 'server', current)
  else
    redis.call('HDEL', hash, 'server')
  end
  return {'open', ''}
end

-- Another recount has begun, or the store may have lost the records that this one has entered.
if uncounted ~= token or not isSame then return {'uncounted', ''} end

if verb == 'enter' then -- the list has the quantity of each further key
  for i, amount in ipairs(list) do
    local key = KEYS[2 + i]
    if isRestock(key) then
      writeRecord(key, 'added ' .. amount .. ' ')
    else
      writeRecord(key, 'taken ' .. amount .. ' r' .. token, retention)
    end
  end
end
if verb ~= 'finish' then return {'open', ''} end

-- The list has the number of restocks in the books. An item that neither they nor the store
-- know stays one that was never stocked.
if isStocked or list[1] ~= '0' then
  for i = 1, segments do left[i] = 0 end
  spread(quantity)
end
recount = token
redis.call('HSET', hash, 'recount', recount)
redis.call('HDEL', hash, 'uncounted')
return reply('done')
