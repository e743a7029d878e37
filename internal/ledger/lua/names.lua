-- Reads and writes a name's record, which is three sorted lists: its votes, its tickets and its
-- tombstones. A request opens its names, changes the lists in memory, and saves them.
--
-- Most names have one vote and nothing else, and their record is just that vote behind its deadline.
-- Any other record begins with a star, and has the first and last id of each list.
--
-- Saving also keeps the name's plain key in step with its votes. That key is what other Redlock
-- libraries lock, so it keeps them out, and theirs keeps us out.
--
-- In full, such a record is the star and then, with spaces between them: the two ids of the votes, the
-- tickets and the tombstones, a semaphore's seats, and the vote if there is only one. An empty list
-- has a dash for each id. So have the votes if there is only one, and the seats are then empty.

--include lists

-- vote.node is the vote's id in the list. For a permit that is its seat, so a seat has room for one.
local function parseVote(text)
  local id, kind = sub(text, ${vote.id}), sub(text, ${vote.kind})
  return {
    id = id, kind = kind, text = text, node = kind == PERMIT and sub(text, ${vote.seat}) or id,
    limit = tonumber(sub(text, ${vote.limit})), ttl = tonumber(sub(text, ${vote.ttl})),
  }
end

-- name.seats has a character for each seat of a semaphore, '1' where it is taken. Callers may disagree
-- on the size while it is being changed, so this returns as many as one caller's limit. Semaphores of
-- different sizes thus share the low seats, and each seat still has one holder.
local function seatsOf(name, limit) return sub(name.seats .. string.rep('0', limit - #name.seats), 1, limit) end

local function setSeat(name, text, taken)
  if sub(text, ${vote.kind}) ~= PERMIT then return end
  local seat, limit = tonumber(sub(text, ${vote.seat})), tonumber(sub(text, ${vote.limit}))
  local seats = seatsOf(name, math.max(limit, #name.seats))
  name.seats = sub(seats, 1, seat) .. taken .. sub(seats, seat + 2)
end

-- Deadlines are points in time. If the server's clock is set back by an hour, a dead holder would keep
-- its name for an hour more. The ledger shows such a step, because its last write then lies in the
-- future. Each older vote is then cut to its TTL and a second from now, which no lease outlasts.
--
-- A vote under HoldAtLeast is meant to stand longer, and is spared. If it is from before the step, its
-- deadline is more than a TTL after that last write. If it is newer, putVote has left a field that
-- says so.
local setBack = latest > now

-- This field has the deadline of a vote under HoldAtLeast that was written after the clock was set
-- back.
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

-- Removes a name's expired votes. Readers may be too many for one script, so some of those may remain
-- at the front of the list. Votes of any other kind all go.
local function expireVotes(votes)
  local node = live(votes, votes.first) or nodeAt(votes, votes.first)
  while node and node.deadline <= NOW and not isReader(node) do
    expire(votes, node)
    node = nodeAt(votes, node.next)
  end
end

-- Returns a name with its lists. The argument record is the ledger's field for the key, or false.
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

-- Returns nil if the name's plain key is absent or ours. Otherwise it returns 'lock' for another
-- library's lock. A key that never expires is 'lasting', and one that is no string is 'type'. Those
-- two are an application's data, and waiting for them would be in vain.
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
