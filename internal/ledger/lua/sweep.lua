-- The sweep, which removes what has expired and no request will meet again.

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

-- Older clients keep indexes of a name's tickets, as linked lists of entries with posts. Their
-- script fails on a list that lacks a node, so whatever goes takes the list's ends with it.
local function sweepIndex(field, nameOf)
  local which, key = match(field, '^index:(%a):(.*)$', #OWN + 1)
  if not which then which, key = match(field, '^entry:(%a):[^:]+:(.*)$', #OWN + 1) end
  if not which then which, key = match(field, '^posts:entry:(%a):(.*)$', #OWN + 1) end
  local tickets = which and nameOf(key).tickets
  if tickets and not live(tickets, tickets.first) then
    drop(field)
    drop(OWN .. 'index:' .. which .. ':' .. key)
    drop(POSTS .. 'entry:' .. which .. ':' .. key)
  end
  return which ~= nil
end

-- Each expired node that a page has goes, so one pass clears a list of any length.
local function sweepField(field, value, nameOf)
  local named, over = not begins(field, OWN), sub(value, ${record.deadline}) <= NOW
  if named and (byte(value) == LISTS or setBack) then
    local tickets = nameOf(field).tickets
    live(tickets, tickets.first)
  elseif named or begins(field, keptField('')) or begins(field, OWN .. 'group:') then
    if over then drop(field) end
  elseif #field > ${#bid.bucket} and not sweepIndex(field, nameOf) then
    if begins(field, POSTS) then return sweepPosts(field, value) end
    local list, id, key = parseNodeField(field)
    local node = over and list and nodeAt(nameOf(key)[list], id)
    if node and node.deadline <= NOW then expire(nameOf(key)[list], node) end
  end
end

-- Sweeps one page, and answers with the next cursor and the number of fields that went. All
-- clients share the cursor and the pace, so the cost does not grow with their number.
verbs[${verb.sweep}] = function(op)
  local cursor = sweepCursor(sub(op, ${request.arguments}) == '1')
  if not cursor then return ${result.answer} end
  local names = {}
  local function nameOf(key)
    names[key] = names[key] or openName(key, call('HGET', LEDGER, key))
    return names[key]
  end
  local empty = cursor == '0' -- a sweep creates no ledger
  cursor = scan(cursor, 128, function(field, value)
    empty = empty and field == SWEEP
    sweepField(field, value, nameOf)
  end)
  for _, name in pairs(names) do
    live(name.votes, name.votes.first) -- a last one would move to a field that the pass may have left behind
    name.votes.changed = false -- the plain key expires by itself, and is not among KEYS
    saveName(name)
  end
  local swept = drops
  flush()
  -- A server that is out of memory refuses HSET only as a script's first write, hence the HDEL.
  call('HDEL', LEDGER, SWEEP)
  if not empty then call('HSET', LEDGER, SWEEP, after(${SweepEvery}) .. cursor) end
  return ${result.answer} .. sized(cursor) .. sized(format('%d', swept))
end
