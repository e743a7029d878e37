-- The sweep. Fields of a hash do not expire, and a request removes only what has expired on its own
-- names. A name that nobody asks for again would stay for ever, so clients go through the whole
-- ledger, a page at a time.
--
-- Only older clients write the fields group:, index:, entry: and posts:entry:. The sweep removes those
-- too once they have expired.

--include answers
--include names

local SWEEP = OWN .. 'sweep' -- when the next page is due, and its cursor

-- Returns the cursor at which this client sweeps, or nil if another has just swept.
local function sweepCursor(goesOn)
  local stored = call('HGET', LEDGER, SWEEP) or ZERO .. '0'
  local due = sub(stored, ${sweep.due})
  local waits = due > NOW and due <= after(${SweepEvery}) -- a later one is from before the clock was set back
  return (goesOn or not waits) and sub(stored, ${sweep.cursor})
end

-- Older clients keep indexes of a name's tickets: linked lists of entries, whose ends are in a
-- field. Their script fails on a list that is not whole, so an entry is unlinked like any node.
local function openIndex(which, key)
  local field = OWN .. 'index:' .. which .. ':' .. key
  local index = newList('entry:' .. which, key, NONE, NONE, 'id')
  index.field, index.first, index.last = field, match(call('HGET', LEDGER, field) or '- -', '^(%S+) (%S+)$')
  return index
end

local function saveIndex(index)
  saveList(index)
  if index.first == NONE then drop(index.field) else write(index.field, index.first .. ' ' .. index.last) end
end

-- Returns the list that has a node's field, and the node's id, or nil for any other field.
local function listOf(field, nameOf, indexes)
  local list, id, key = parseNodeField(field)
  if list then return nameOf(key)[list], id end
  list, id, key = match(field, '^entry:(%a):([^:]+):(.*)$', #OWN + 1)
  if not list then return nil end
  indexes[list .. key] = indexes[list .. key] or openIndex(list, key)
  return indexes[list .. key], id
end

-- Each expired node that a page has goes, so one pass clears a list of any length.
local function sweepField(field, value, nameOf, indexes)
  local named, over = not begins(field, OWN), sub(value, ${record.deadline}) <= NOW
  if named and (byte(value) == LISTS or setBack) then
    local tickets = nameOf(field).tickets
    live(tickets, tickets.first)
  elseif named or begins(field, keptField('')) or begins(field, OWN .. 'group:') then
    if over then drop(field) end
  elseif begins(field, POSTS) then
    sweepPosts(field, value)
  elseif over and #field > ${#bid.bucket} then
    local list, id = listOf(field, nameOf, indexes)
    local node = list and nodeAt(list, id)
    if node and node.deadline <= NOW then expire(list, node) end
  end
end

-- Sweeps one page, and answers with the next cursor and the number of fields that went. All
-- clients share the cursor and the pace, so the cost does not grow with their number.
verbs[${verb.sweep}] = function(op)
  local cursor = sweepCursor(sub(op, ${request.arguments}) == '1')
  if not cursor then return ${result.answer} end
  local names, indexes = {}, {}
  local function nameOf(key)
    names[key] = names[key] or openName(key, call('HGET', LEDGER, key))
    return names[key]
  end
  local fromStart, seen = cursor == '0', 0
  cursor = scan(cursor, 128, function(field, value)
    if field ~= SWEEP then seen = seen + 1 end
    sweepField(field, value, nameOf, indexes)
  end)
  for _, index in pairs(indexes) do saveIndex(index) end
  for _, name in pairs(names) do
    live(name.votes, name.votes.first) -- a last one would move to a field that the pass may have left behind
    name.votes.changed = false -- the plain key expires by itself, and is not among KEYS
    saveName(name)
  end
  local swept = drops
  flush()
  -- A server that is out of memory refuses HSET only as a script's first write, hence the HDEL.
  -- One that refuses all writes must still answer the probe in the same script.
  redis.pcall('HDEL', LEDGER, SWEEP)
  local empty = fromStart and cursor == '0' and swept >= seen -- a sweep keeps no ledger in being
  if not empty then redis.pcall('HSET', LEDGER, SWEEP, after(${SweepEvery}) .. cursor) end
  return ${result.answer} .. sized(cursor) .. sized(format('%d', swept))
end
