-- Changes to the ledger wait here until a flush, so that many cost one call.

--include ledger

local written, dropped, writes, drops = { nil, nil, nil, nil, nil, nil, nil, nil }, { nil }, 0, 0

local function write(field, value)
  written[writes + 1] = field
  written[writes + 2] = value
  writes = writes + 2
end

local function drop(field)
  drops = drops + 1
  dropped[drops] = field
end

local storedTop = top

local function flush()
  if top ~= storedTop then
    storedTop = top
    write(TOP, top)
  end
  -- Deleting first lets a release through on a server that is out of memory.
  for i = 1, drops, 1000 do call('HDEL', LEDGER, unpack(dropped, i, math.min(i + 999, drops))) end
  for i = 1, writes, 1000 do call('HSET', LEDGER, unpack(written, i, math.min(i + 999, writes))) end
  writes = 0
  drops = 0
end

-- Goes with each vote that is written, so that a clock which is set back later shows.
local function noteVote()
  if now <= latest + SECOND then return end
  latest = now
  write(LATEST, NOW)
end

local raised = {} -- the marks that this script has written, by bucket

-- Goes with each grant. It raises a name's token mark, given what was read from its bucket.
-- It returns what the name's earlier tokens are not above.
local function raiseMark(bucket, stored, mark)
  stored = stored or ZERO
  if mark > (raised[bucket] or stored) then
    raised[bucket] = mark
    write(bucket, mark)
  end
  if mark > top then top = mark end
  return stored > floor and stored or floor
end
