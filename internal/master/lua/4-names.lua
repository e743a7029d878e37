-- A name's record: its votes, its tickets and its tombstones, and the plain key
-- that stands beside them.

local EXCLUSIVE, SHARED, PERMIT = 'x', 's', 'p'

-- A vote's line is its id (22), kind (1), slot (4), limit (4), TTL (9), token (16)
-- and label. Its seat is what it occupies: a semaphore's slot, or else its own id.
local function parseVote(line)
  local vote = { id = sub(line, 1, 22), kind = sub(line, 23, 23), limit = tonumber(sub(line, 28, 31)), line = line }
  vote.seat = vote.kind == PERMIT and sub(line, 24, 27) or vote.id
  vote.ttl = tonumber(sub(line, 32, 40))
  return vote
end

-- name.slots has a character per slot of a semaphore, '1' where it is taken.
local function markSlot(name, line, taken)
  if sub(line, 23, 23) ~= PERMIT then return end
  local slot, limit = tonumber(sub(line, 24, 27)), tonumber(sub(line, 28, 31))
  local slots = #name.slots == limit and name.slots or string.rep('0', limit)
  name.slots = sub(slots, 1, slot) .. taken .. sub(slots, slot + 2)
end

-- After the clock is set back, the votes from before would stand that much longer.
-- Each is cut to its TTL from now, which no lease outlasts. One that is meant to stand
-- longer is spared: by its distance from that time, or else by a field that says so.
local setBack = latest > now

local function keptField(id) return OWN .. 'kept:' .. id end

local function cutStaleDeadlines(votes)
  local node = find(votes, votes.last)
  while node do
    local vote, earlier = parseVote(node.body), find(votes, node.prev)
    local most = vote.ttl * 1000 + SECOND
    local deadline = tonumber(node.deadline)
    if deadline <= now + most then return end
    if deadline <= latest + most and not call('HGET', LEDGER, keptField(vote.id)) then
      put(votes, node.id, format('%016d', now + most), node.body)
    end
    node = earlier
  end
end

local function openName(key)
  local record = call('HGET', LEDGER, key)
  local v1, v2, t1, t2, b1, b2, slots, only = NONE, NONE, NONE, NONE, NONE, NONE, '', record or ''
  if record and byte(record) == 42 then
    v1, v2, t1, t2, b1, b2, slots, only = match(record, '^%*(%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%d*) (.*)$')
  end
  local name = {
    key = key, record = record, slots = slots,
    votes = newList('vote', key, v1, v2, 'deadline'),
    tickets = newList('ticket', key, t1, t2, 'id'),
    tombstones = newList('tombstone', key, b1, b2, 'deadline'),
  }
  local votes = name.votes
  if only ~= '' then
    local line = sub(only, 17)
    local seat = parseVote(line).seat
    votes.nodes[seat] = { id = seat, deadline = sub(only, 1, 16), body = line, prev = NONE, next = NONE }
    votes.first, votes.last = seat, seat
    markSlot(name, line, '1')
  end
  if setBack then
    cutStaleDeadlines(votes)
    name.tickets.horizon = after(2000) -- twice a ticket's life
  end
  -- From here on every vote and tombstone in the lists is live.
  votes.onExpiry = function(node) markSlot(name, node.body, '0') end
  live(votes, votes.first)
  live(name.tombstones, name.tombstones.first)
  return name
end

local function findVote(name, vote)
  local node = find(name.votes, vote.seat)
  return node and sub(node.body, 1, 22) == vote.id and node or nil
end

-- No vote's deadline is shortened by this.
local function putVote(name, vote, deadline)
  local old = findVote(name, vote)
  put(name.votes, vote.seat, old and old.deadline > deadline and old.deadline or deadline, vote.line)
  markSlot(name, vote.line, '1')
  if now > latest + SECOND then latest, pending[LATEST] = now, NOW end
  if setBack and deadline > after(vote.ttl) then pending[keptField(vote.id)] = deadline end
end

local function removeVote(name, node)
  remove(name.votes, node)
  markSlot(name, node.body, '0')
end

-- Returns nil if the plain key is absent or the ledger's, or else what it is.
local function strangerAt(name)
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
  if votes.changed and not strangerAt(name) then
    if last then
      call('SET', name.key, LEDGER, 'PX', format('%d', math.ceil((tonumber(last.deadline) - now) / 1000)))
    elseif name.plain then
      call('DEL', name.key)
    end
  end

  local only = votes.first == votes.last and last or nil
  local several = last and not only
  saveList(votes, only)
  saveList(tickets)
  saveList(tombstones)
  local record = only and only.deadline .. only.body or false
  if several or tickets.first ~= NONE or tombstones.first ~= NONE then
    record = '*' .. (several and votes.first .. ' ' .. votes.last or '- -') .. ' ' .. tickets.first .. ' ' .. tickets.last
      .. ' ' .. tombstones.first .. ' ' .. tombstones.last .. ' ' .. (several and name.slots or '') .. ' ' .. (record or '')
  end
  if record ~= name.record then pending[name.key] = record end
end

-- The one conflict test. Returns the result that refuses a hold of this kind
-- beside the name's votes, or nil. A permit must also find its slot free.
local function conflict(name, kind, limit, seat)
  local other = find(name.votes, name.votes.last)
  if not other then return nil end
  local held = sub(other.body, 23, 23)
  if kind == EXCLUSIVE or kind ~= held then
    return 'h' .. (held == EXCLUSIVE and other.id or held)
  end
  if kind ~= PERMIT then return nil end
  if #name.slots ~= limit then return 'l' .. #name.slots end
  other = seat and find(name.votes, seat)
  return other and 'h' .. sub(other.body, 1, 22) or nil
end

local function freeSlots(name, limit)
  if name.votes.first == NONE then return limit end
  local _, free = string.gsub(name.slots, '0', '0')
  return free
end
