-- The order of waiters. A ticket with no life ranks, but is not stored.
-- Tickets only decide who goes next; exclusion never rests on them.

local SEVERAL = '+' -- ends the body of a ticket for several names
-- A leading ticket also stands for the waiters behind it in its client, so nobody
-- passes it. Its kind is upper case on the wire, and this follows its limit.
local LEADS = '!'
local WAKE = sub(LEDGER, 1, string.find(LEDGER, OWN, 1, true) - 1) .. OWN .. 'wake:'

-- These bounds keep a batch short. A search ends after MOST_SEEN tickets that could all
-- be granted beside the caller. After MOST_PASSED that do not count it goes by the
-- indexes SINGLE and NEAR, and after as many again by SINGLE alone.
local MOST_SEEN, MOST_PASSED = 64, 8
local MOST_JUDGED = 64 -- tickets for several names, in one request

local function groupField(rank) return OWN .. 'group:' .. rank end
local function forSeveral(ticket) return sub(ticket.body, -1) == SEVERAL end
local function leads(ticket) return string.find(ticket.body, LEADS, 1, true) ~= nil end
local function kindOf(ticket) return sub(ticket.body, ${ticketBody.kind}) end
local function limitOf(ticket) return tonumber(sub(ticket.body, ${ticketBody.limit})) end

-- A name has indexes of its tickets, which lead a search past any number that are not
-- in its way. An entry is only a hint: it may outlast its ticket.
local INDEX = OWN .. 'index:'
local SINGLE = 's' -- tickets for this name alone, that are behind one for several
local NEAR = 'n' -- tickets for several names, of which no other is held
local WRITER = 'w' -- tickets for this name alone that stop readers, and are behind a reader's

local function openIndex(key, which)
  local field = INDEX .. which .. ':' .. key
  local ends = call('HGET', LEDGER, field)
  local first, last = match(ends or '- -', '^(%S+) (%S+)$')
  local index = newList('entry:' .. which, key, first, last, 'id')
  index.field, index.ends = field, ends
  return index
end

local function indexOf(name, which)
  name[which] = name[which] or openIndex(name.key, which)
  return name[which]
end

-- Drops the expired entries at the front, and queues the changes. It may be repeated.
local function saveIndex(index)
  live(index, index.first)
  saveList(index)
  for _, node in pairs(index.nodes) do
    if node then node.stored = true end
  end
  local ends = index.first ~= NONE and index.first .. ' ' .. index.last
  if ends ~= index.ends then pending[index.field], index.ends = ends, ends end
end

local function addEntry(index, ticket)
  put(index, ticket.id, ticket.deadline, '')
  saveIndex(index)
end

local function dropEntry(index, rank)
  local entry = find(index, rank)
  if not entry then return end
  remove(index, entry)
  saveIndex(index)
end

-- An index that is in use takes every later ticket too, as those between may leave.
local function indexSingle(name, ticket)
  local ahead = find(name.tickets, ticket.prev)
  if not ahead then return end
  if forSeveral(ahead) or indexOf(name, SINGLE).first ~= NONE then addEntry(indexOf(name, SINGLE), ticket) end
  if kindOf(ticket) == SHARED and not leads(ticket) then return end
  if kindOf(ahead) == SHARED or indexOf(name, WRITER).first ~= NONE then addEntry(indexOf(name, WRITER), ticket) end
end

local function heldAgainst(names, kind)
  local held = {}
  for _, name in ipairs(names) do
    if conflict(name, kind) then held[#held + 1] = name end
  end
  return held
end

local function indexSeveral(names, rank, kind)
  local held = heldAgainst(names, kind)
  for _, name in ipairs(names) do
    local ticket = find(name.tickets, rank)
    local near = #held == 0 or #held == 1 and held[1] == name
    if ticket and ticket.prev ~= NONE then
      if near then addEntry(indexOf(name, NEAR), ticket) else dropEntry(indexOf(name, NEAR), rank) end
    end
  end
end

local function putTicket(names, ticket)
  local rank, life = sub(ticket, ${ticket.rank}), tonumber(sub(ticket, ${ticket.life}))
  if life == 0 then return end
  local sent = sub(ticket, ${ticket.kind})
  local kind, deadline = string.lower(sent), after(life)
  local body = kind .. sub(ticket, ${ticket.limit}) .. (kind == sent and '' or LEADS)
  if #names == 1 then
    put(names[1].tickets, rank, deadline, body)
    indexSingle(names[1], find(names[1].tickets, rank))
    return
  end
  local group = { deadline }
  for i, name in ipairs(names) do
    group[i + 1] = sized(name.key)
    put(name.tickets, rank, deadline, body .. SEVERAL)
    -- The ticket behind may have come first, or be of a client that keeps no index.
    local follower = live(name.tickets, find(name.tickets, rank).next)
    if follower and not forSeveral(follower) then indexSingle(name, follower) end
  end
  pending[groupField(rank)] = table.concat(group)
  indexSeveral(names, rank, kind)
end

-- A leading ticket outlasts its grant, until its client puts the next in its place.
local function dropTicket(names, ticket)
  local rank, kind = sub(ticket, ${ticket.rank}), sub(ticket, ${ticket.kind})
  local stays = kind ~= string.lower(kind)
  for _, name in ipairs(names) do stays = stays and not foreignKey(name) end
  if stays then return end
  for _, name in ipairs(names) do
    local node = find(name.tickets, rank)
    if node then
      remove(name.tickets, node)
      for _, which in ipairs(#names > 1 and { NEAR } or { SINGLE, WRITER }) do dropEntry(indexOf(name, which), rank) end
    end
  end
  if #names > 1 then
    pending[groupField(rank)] = false
    names.droppedBlocked = heldAgainst(names, string.lower(kind))[1] ~= nil
  end
end

-- Returns what a request has learnt of tickets for several names, and the names
-- that it has opened. Only its own names are saved.
local function findingsOf(names)
  if not names.findings then
    names.findings = { opened = {}, counts = {}, reindexed = {}, judged = 0 }
    for _, name in ipairs(names) do names.findings.opened[name.key] = name end
  end
  return names.findings
end

-- Returns the names of a ticket for several. It stops at the mostHeld-th that is held
-- against the ticket, and then returns nil.
local function namesOf(names, ticket, mostHeld)
  local opened, field = findingsOf(names).opened, groupField(ticket.id)
  local group, members, at = pending[field] or call('HGET', LEDGER, field), {}, ${group.keys}
  if not group then return nil end
  while at <= #group do
    local from = at + ${#sized.size}
    local key = sub(group, from, from - 1 + tonumber(sub(group, at, from - 1)))
    opened[key] = opened[key] or openName(key)
    if conflict(opened[key], kindOf(ticket)) then mostHeld = mostHeld - 1 end
    if mostHeld == 0 then return nil end
    members[#members + 1], at = opened[key], from + #key
  end
  return members
end

local behind

-- A ticket for several names counts only while it could be granted: no vote and no
-- earlier ticket is in its way on any of them. Otherwise whoever it waits for might
-- ask for another of its names, and wait behind it for ever.
local function counts(names, ticket)
  if not forSeveral(ticket) then return true end
  local findings = findingsOf(names)
  if findings.counts[ticket.id] == nil and findings.judged < MOST_JUDGED then
    findings.judged = findings.judged + 1
    local members = namesOf(names, ticket, 1)
    local free = members ~= nil
    for _, name in ipairs(members or {}) do
      free = free and not behind(names, name, { kind = kindOf(ticket) }, ticket.id)
    end
    findings.counts[ticket.id] = free
  end
  return findings.counts[ticket.id]
end

-- Returns the first live ticket after a rank that an index has.
local function indexedAfter(name, which, rank)
  local index = indexOf(name, which)
  local entry = find(index, index.first)
  while entry do
    local ticket = entry.id > rank and find(name.tickets, entry.id)
    if ticket and ticket.deadline > NOW then return ticket end
    if entry.id > rank or entry.deadline <= NOW then
      remove(index, entry)
      saveIndex(index)
    end
    entry = find(index, entry.next)
  end
end

-- Iterates in order over a name's tickets that count, up to a rank if one is given.
-- It calls onPassed, if given, with each of the others that it looks at.
local function counting(names, name, rank, onPassed)
  local tickets, passed, previous = name.tickets, 0, nil
  return function()
    local ticket = live(tickets, previous and previous.next or tickets.first)
    while ticket and (not rank or ticket.id < rank) do
      if counts(names, ticket) then
        previous = ticket
        return ticket
      end
      if onPassed then onPassed(ticket) end
      passed = passed + 1
      if passed < MOST_PASSED then
        ticket = live(tickets, ticket.next)
      else
        local single = indexedAfter(name, SINGLE, ticket.id)
        local near = passed < 2 * MOST_PASSED and indexedAfter(name, NEAR, ticket.id)
        ticket = near and (not single or near.id < single.id) and near or single
      end
    end
  end
end

-- Returns the result that refuses a vote because of an earlier ticket, or nil.
function behind(names, name, vote, rank)
  if name.tickets.first == NONE then return nil end
  local room, seen = vote.kind == PERMIT and freeSeats(name, vote.limit), 0
  for ticket in counting(names, name, rank) do
    local kind, limit = kindOf(ticket), limitOf(ticket)
    if kind == PERMIT and room and limit ~= vote.limit then return 'l' .. limit end
    if room then room = room - 1 end
    if kind == EXCLUSIVE or kind ~= vote.kind or leads(ticket) or (room and room <= 0) then return 'h' .. ticket.id end
    seen = seen + 1
    if seen == MOST_SEEN then
      local writer = indexedAfter(name, WRITER, ticket.id)
      return vote.kind == SHARED and writer and writer.id < rank and 'h' .. writer.id or nil
    end
  end
end

-- Wakes the waiters that could now be granted the name, except the caller's own.
local function wake(names, name, ownRank, seat)
  if name.tickets.first == NONE then return end
  local holder = find(name.votes, name.votes.last)
  if holder and sub(holder.body, ${vote.kind}) == EXCLUSIVE then return end
  if names.droppedBlocked and not name.votes.changed then return end -- that ticket held nobody back

  -- With this name free, a ticket for several may belong in its other names' indexes.
  local function reindex(ticket)
    local findings = findingsOf(names)
    if not forSeveral(ticket) or not name.votes.changed or findings.reindexed[ticket.id] then return end
    if findings.counts[ticket.id] == nil then return end
    findings.reindexed[ticket.id] = true
    indexSeveral(namesOf(names, ticket, 2) or {}, ticket.id, kindOf(ticket))
  end

  local kind, room
  for ticket in counting(names, name, nil, reindex) do
    if not kind then
      kind = kindOf(ticket)
      if conflict(name, kind, limitOf(ticket)) then return end
      room = kind == EXCLUSIVE and 1 or math.min(MOST_SEEN, kind == PERMIT and freeSeats(name, limitOf(ticket)) or MOST_SEEN)
    end
    if room == 0 or kindOf(ticket) ~= kind then return end
    reindex(ticket)
    -- An ACL may deny the channel; the waiter's timer covers that.
    if ticket.id ~= ownRank then redis.pcall('PUBLISH', WAKE .. sub(ticket.id, ${rank.id.client}), sub(ticket.id, ${rank.id}) .. seat) end
    room, seat = room - 1, ''
    if room == 0 or leads(ticket) then return end
  end
end
