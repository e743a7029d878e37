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

-- Called for each vote that is written. It stores the time, at most once a second, so that names.lua
-- can tell when the clock has been set back.
local function noteVote()
  if now <= latest + SECOND then return end
  latest = now
  write(LATEST, NOW)
end

local raised = {} -- the marks that this script has written, by bucket

-- Called for each grant. It raises the token mark in a name's bucket, whose stored value the caller
-- has read. It never lowers one, or a later holder could get a token below an earlier one's. It
-- returns the previous mark, or the floor if that is higher. No earlier token here was above that.
local function raiseMark(bucket, stored, mark)
  stored = stored or ZERO
  if mark > (raised[bucket] or stored) then
    raised[bucket] = mark
    write(bucket, mark)
  end
  if mark > top then top = mark end
  return stored > floor and stored or floor
end
