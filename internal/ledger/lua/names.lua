-- A name's record: its votes, its tickets and its tombstones, and the plain key
-- that stands beside them.

--include lists

-- A vote's node is what it occupies in the list: a semaphore's seat, or else its own id.
local function parseVote(text)
  local id, kind = sub(text, ${vote.id}), sub(text, ${vote.kind})
  return {
    id = id, kind = kind, text = text, node = kind == PERMIT and sub(text, ${vote.seat}) or id,
    limit = tonumber(sub(text, ${vote.limit})), ttl = tonumber(sub(text, ${vote.ttl})),
  }
end

-- name.seats has a character per seat of a semaphore, '1' where it is taken. While its size
-- is being changed, holders differ in that; each seat still has one holder.
local function seatsOf(name, limit) return sub(name.seats .. string.rep('0', limit - #name.seats), 1, limit) end

local function setSeat(name, text, taken)
  if sub(text, ${vote.kind}) ~= PERMIT then return end
  local seat, limit = tonumber(sub(text, ${vote.seat})), tonumber(sub(text, ${vote.limit}))
  local seats = seatsOf(name, math.max(limit, #name.seats))
  name.seats = sub(seats, 1, seat) .. taken .. sub(seats, seat + 2)
end

-- After the clock is set back, the votes from before would stand that much longer.
-- Each is cut to its TTL from now, which no lease outlasts. One that is meant to stand
-- longer is spared: by its distance from that time, or else by a field that says so.
local setBack = latest > now

local function keptField(id) return OWN .. 'kept:' .. id end

local cutsLeft = 128 -- in this script; later ones go on
local function cutStaleDeadlines(votes)
  local node, visited = find(votes, votes.last), 0
  while node and (visited < OWN_REMOVALS or cutsLeft > 0) do
    local vote, earlier = parseVote(node.body), find(votes, node.prev)
    local most = vote.ttl * 1000 + SECOND
    local deadline = tonumber(node.deadline)
    if deadline <= now + most then return end
    if deadline <= latest + most and not call('HGET', LEDGER, keptField(vote.id)) then
      put(votes, node.id, format('%016d', now + most), node.body)
    end
    node, visited, cutsLeft = earlier, visited + 1, cutsLeft - 1
  end
end

local function isReader(node) return sub(node.body, ${vote.kind}) == SHARED end

-- Only readers can be too many to remove at once, and only they are left in the list once
-- expired, at its front.
local function expireVotes(votes)
  local node = live(votes, votes.first) or nodeAt(votes, votes.first)
  while node and node.deadline <= NOW and not isReader(node) do
    expire(votes, node)
    node = nodeAt(votes, node.next)
  end
end

-- The record is what the ledger has for the key, or false.
local function openName(key, record)
  local v1, v2, t1, t2, b1, b2, seats, only = NONE, NONE, NONE, NONE, NONE, NONE, '', record or ''
  if record and byte(record) == LISTS then
    v1, v2, t1, t2, b1, b2, seats, only = match(record, '^%*(%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%d*) (.*)$')
  end
  local name = {
    key = key, record = record, seats = seats,
    votes = newList('vote', key, v1, v2, 'deadline'),
    tickets = newList('ticket', key, t1, t2, 'id'),
    tombstones = newList('tombstone', key, b1, b2, 'deadline'),
  }
  local votes = name.votes
  if only ~= '' then
    local text = sub(only, ${record.vote})
    local id = parseVote(text).node
    votes.nodes[id] = { id = id, deadline = sub(only, ${record.deadline}), body = text, prev = NONE, next = NONE }
    votes.first, votes.last = id, id
    setSeat(name, text, '1')
  end
  votes.onExpiry = function(node) setSeat(name, node.body, '0') end
  expireVotes(votes)
  live(name.tombstones, name.tombstones.first)
  if setBack then
    cutStaleDeadlines(votes)
    name.tickets.horizon = after(5000) -- beyond any ticket's life
  end
  return name
end

local opened -- the names of the present request, by key; their changes are not in the ledger yet

-- Opens the names of a request.
local function openNames(firstKey, keys)
  local names = {}
  opened = {}
  for i, record in ipairs(keys > 0 and call('HMGET', LEDGER, unpack(KEYS, firstKey, firstKey + keys - 1)) or {}) do
    names[i] = openName(KEYS[firstKey + i - 1], record)
    opened[names[i].key] = names[i]
  end
  return names
end

-- Returns nil if the plain key is absent or the ledger's, or else what it is.
local function foreignKey(name)
  if name.plain == nil then name.plain = redis.pcall('GET', name.key) end
  local plain = name.plain
  if not plain or plain == LEDGER then return nil end
  if type(plain) == 'table' then
    if not string.find(plain.err, 'WRONGTYPE', 1, true) then error(plain.err) end
    return 'type'
  end
  return call('PTTL', name.key) == -1 and 'lasting' or 'lock'
end

local function saveName(name)
  local votes, tickets, tombstones = name.votes, name.tickets, name.tombstones
  local last = find(votes, votes.last)
  if votes.changed and not foreignKey(name) then
    local life = last and format('%d', math.ceil((tonumber(last.deadline) - now) / 1000))
    if name.handOff and name.plain then
      call('PEXPIRE', name.key, life) -- unlike SET, it lets the release through on a full server
    elseif last then
      call('SET', name.key, LEDGER, 'PX', life)
    elseif name.plain then
      call('DEL', name.key)
    end
  end

  local several = votes.first ~= votes.last
  local only = not several and nodeAt(votes, votes.last) or nil
  saveList(votes, only)
  saveList(tickets)
  saveList(tombstones)
  local record = only and only.deadline .. only.body or false
  if several or tickets.first ~= NONE or tombstones.first ~= NONE then
    record = '*' .. (several and votes.first .. ' ' .. votes.last or '- -') .. ' ' .. tickets.first .. ' ' .. tickets.last
      .. ' ' .. tombstones.first .. ' ' .. tombstones.last .. ' ' .. (several and name.seats or '') .. ' ' .. (record or '')
  end
  if record == name.record then return end
  if record then write(name.key, record) else drop(name.key) end
end

local function saveNames(names)
  for _, name in ipairs(names) do saveName(name) end
  flush()
end
