-- The shortcuts for several names: an acquire of those that have no record, and a release
-- of those that have only its vote. They come second, and cost one name's nothing.

local ACQUIRE_ALL, RELEASE_ALL = 103, 100 -- g, d
local GROUP = OWN .. 'group:'

local joint = {} -- such requests whose names no earlier one has
do
  local seen = {}
  for _, item in ipairs(rest) do
    local verb = byte(ARGV[item.at])
    local eligible = verb == ACQUIRE_ALL and granting or verb == RELEASE_ALL and admitted
    for k = item.firstKey, item.firstKey + item.keys - 1 do
      eligible = eligible and not seen[KEYS[k]]
      seen[KEYS[k]] = true
    end
    if eligible then joint[#joint + 1] = item end
  end
end

if joint[1] then
  local keys, buckets, releasedKeys = {}, {}, {}
  for _, item in ipairs(joint) do
    item.from = #keys + 1
    for k = item.firstKey, item.firstKey + item.keys - 1 do keys[#keys + 1] = KEYS[k] end
    item.to, item.acquires = #keys, byte(ARGV[item.at]) == ACQUIRE_ALL
  end
  local records = call('HMGET', LEDGER, unpack(keys))

  local function allFree(item)
    for i = item.from, item.to do
      if records[i] then return false end
    end
    return true
  end

  local function allItsOwn(item, op)
    local id = sub(op, ${release.vote.id})
    for i = item.from, item.to do
      local record = records[i]
      if not record or byte(record) == LISTS or sub(record, ${record.vote.id}) ~= id then return false end
      if sub(record, ${record.deadline}) <= NOW then return false end
    end
    return sub(op, ${release.remain}) == NO_REMAIN
  end

  -- Each request that may go on has its marks or its plain keys from item.read + 1 on.
  for _, item in ipairs(joint) do
    local op = ARGV[item.at]
    if item.acquires and allFree(item) then
      item.read, item.voteEnds = #buckets, #op - ${#bid.bucket} * (item.keys - 1)
      buckets[#buckets + 1] = sub(op, ${bid.bucket})
      for at = item.voteEnds + 1, #op, ${#bid.bucket} do buckets[#buckets + 1] = sub(op, at, at + ${#bid.bucket} - 1) end
    elseif not item.acquires and allItsOwn(item, op) then
      item.read = #releasedKeys
      for i = item.from, item.to do releasedKeys[#releasedKeys + 1] = keys[i] end
    end
  end
  local marks = buckets[1] and call('HMGET', LEDGER, unpack(buckets))
  local plains = releasedKeys[1] and call('MGET', unpack(releasedKeys))
  local writes, dropped, freed, raised, highest, voted = {}, {}, {}, {}, top, false

  local w = 0
  local function write(field, value)
    writes[w + 1], writes[w + 2] = field, value
    w = w + 2
  end

  -- With no ticket on any name, only its group can be left. A leading ticket's stays.
  local function dropGroup(ticket)
    local kind = sub(ticket, ${ticket.kind})
    if kind == string.lower(kind) then dropped[#dropped + 1] = GROUP .. sub(ticket, ${ticket.rank}) end
  end

  local function takePlainKeys(item, px)
    for i = item.from, item.to do
      if not call('SET', keys[i], LEDGER, 'NX', 'PX', px) then
        if i > item.from then call('DEL', unpack(keys, item.from, i - 1)) end
        return false
      end
    end
    return true
  end

  local ttl, px, deadline -- of the last TTL met
  local function acquire(item, op)
    local digits = sub(op, ${bid.vote.ttl})
    if digits ~= ttl then
      local ms = tonumber(digits)
      ttl, px, deadline = digits, format('%d', ms), format('%016d', now + ms * 1000)
    end
    if not takePlainKeys(item, px) then return false end
    local record = deadline .. sub(op, ${bid.vote}, item.voteEnds)
    local mark, previous = sub(op, ${bid.mark}), floor
    for i = 1, item.keys do
      local bucket, old = buckets[item.read + i], marks[item.read + i] or ZERO
      if old > previous then previous = old end
      if mark > (raised[bucket] or old) then
        raised[bucket] = mark
        write(bucket, mark)
      end
      write(keys[item.from + i - 1], record)
    end
    if previous >= sub(op, ${bid.vote.token}) then
      reply[#reply + 1] = item.at - FIRST_OP
      reply[#reply + 1] = 'm' .. previous
    end
    if mark > highest then highest = mark end
    dropGroup(sub(op, ${bid.ticket}))
    voted = true
    return true
  end

  local function release(item, op)
    for i = 1, item.keys do
      if plains[item.read + i] ~= LEDGER then return false end
    end
    for i = item.from, item.to do dropped[#dropped + 1], freed[#freed + 1] = keys[i], keys[i] end
    dropGroup(sub(op, ${release.drop}))
    return true
  end

  local left = {}
  for _, item in ipairs(rest) do
    local done = item.read and (item.acquires and acquire or release)(item, ARGV[item.at])
    if not done then left[#left + 1] = item end
  end
  rest = left

  if highest ~= top then
    top = highest
    write(TOP, top)
  end
  if voted and now > latest + SECOND then
    latest = now
    write(LATEST, NOW)
  end
  if freed[1] then call('DEL', unpack(freed)) end
  if dropped[1] then call('HDEL', LEDGER, unpack(dropped)) end
  if writes[1] then call('HSET', LEDGER, unpack(writes)) end
  if not rest[1] then return reply end
end
