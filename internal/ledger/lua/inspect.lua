-- The verbs that read names. They change nothing.

--include answers
--include votes

-- Answers with the next cursor, then one page of the keys on record.
verbs[${verb.list}] = function(op)
  local keys = {}
  local cursor = scan(sub(op, ${request.arguments}), 1000, function(field)
    if not begins(field, OWN) then keys[#keys + 1] = sized(field) end
  end)
  return ${result.answer} .. sized(cursor) .. table.concat(keys)
end

-- A page of a record has about this many nodes, and so have all of one script together.
local PAGE, inspected = 512, 0

-- Returns the node that follows a place in a list. The place is a node's sorting value and its
-- id, or empty for the start. If that node has moved or gone, others with its value come again.
local function following(list, place)
  if place == '' then return nodeAt(list, list.first) end
  local value, id = match(place, '^(.*)/(.*)$')
  local node = nodeAt(list, id)
  if not node or node[list.sortBy] ~= value then
    node = lastUpTo(list, list.sortBy == 'id' and value or format('%016d', tonumber(value) - 1))
  end
  return nodeAt(list, node and node.next or list.first)
end

-- Visits a list's live nodes after a place. Returns the place where the page was full, or nil.
local function walk(list, place, most, visit)
  local node = following(list, place)
  while node do
    if inspected >= most then return place end
    if not expired(list, node) then visit(node) end
    inspected, place = inspected + 1, node[list.sortBy] .. '/' .. node.id
    node = nodeAt(list, node.next)
  end
end

-- Walks the votes and then the tickets, from a cursor on. Returns votes, the number of waiters, and
-- the next cursor or nil. Votes may move between two pages. A renewal moves one towards the end, where
-- the walk still meets it. One that is cut short moves to the front, and may be missed.
local function walkName(name, cursor, mostWaiters)
  local votes, waiters, most = {}, 0, inspected + PAGE
  local inTickets, place = sub(cursor, 1, 1) == 't', sub(cursor, 2)
  if not inTickets then
    place = walk(name.votes, place, most, function(node) votes[#votes + 1] = node end)
    if place then return votes, 0, 'v' .. place end
  end
  place = walk(name.tickets, place or '', mostWaiters and inspected + mostWaiters or most, function() waiters = waiters + 1 end)
  return votes, waiters, place and not mostWaiters and 't' .. place or nil
end

-- As walkName, but goes through one page of the whole ledger. That is slower, and misses no vote: a
-- node keeps its field when it moves, and HSCAN finds every field that exists throughout the scan. A
-- name's only vote has no field of its own, so every page reports that one from the record.
local function scanName(name, cursor)
  local votes, waiters = { name.votes.first == name.votes.last and find(name.votes, name.votes.last) or nil }, 0
  local ending = ':' .. name.key
  cursor = scan(cursor, PAGE, function(field, value)
    if sub(field, -#ending) ~= ending then return end
    local list, _, key = parseNodeField(field)
    if key ~= name.key or sub(value, ${record.deadline}) <= NOW then return end
    if list == 'tickets' then waiters = waiters + 1 end
    if list == 'votes' then votes[#votes + 1] = { deadline = sub(value, ${record.deadline}), body = match(value, '^%d+ %S+ %S+ (.*)$') } end
  end)
  inspected = inspected + PAGE
  return votes, waiters, cursor ~= '0' and cursor or nil
end

-- A page is named by a way to read, as record.go lists them, and a cursor. Returns votes, the
-- number of waiters, and the next page or nil.
local function readPage(name, page)
  if inspected >= PAGE then return {}, 0, page end
  local way, cursor = sub(page, 1, 1), sub(page, 2)
  local votes, waiters
  if way == ${page.scan} then
    votes, waiters, cursor = scanName(name, cursor)
  else
    votes, waiters, cursor = walkName(name, cursor, way == ${page.brief} and ${BriefWaiters})
  end
  if cursor and way == ${page.exact} then return {}, 0, ${page.scan} .. '0' end
  return votes, waiters, cursor and way .. cursor
end

-- A plain key that names another ledger is the lock of a client with another prefix. Returns the
-- length of that prefix, or -1.
local function otherPrefixSize(name)
  local prefix = foreignKey(name) == 'lock' and match(name.plain, '^(.*)' .. OWN .. '{%d+}$')
  return prefix and begins(name.key, prefix) and #prefix or -1
end

-- Answers with the waiters, another's key, its ms left, its prefix and the next page, then each vote.
verbs[${verb.inspect}] = function(op, names)
  local name = names[1]
  local votes, waiters, nextPage = readPage(name, sub(op, ${request.arguments}))
  local foreign = foreignKey(name)
  local left = foreign and call('PTTL', name.key) or 0
  local parts = { sized(format('%d %s %d %d %s', waiters, foreign or NONE, left, otherPrefixSize(name), nextPage or NONE)) }
  for _, node in ipairs(votes) do
    local tombstone = find(name.tombstones, sub(node.body, ${vote.id}))
    local revoked = tombstone and tombstone.body == REVOKED and '1' or '0'
    parts[#parts + 1] = sized(format('%016d', tonumber(node.deadline) - now) .. revoked .. node.body)
  end
  return ${result.answer} .. table.concat(parts)
end
