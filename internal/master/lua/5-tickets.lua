-- The order of waiters. A ticket on the wire is its rank (time 16, id 22), kind
-- (1), limit (4) and life in ms (4). With no life it ranks, but is not stored.
-- Tickets only decide who goes next; exclusion never rests on them.

local SEVERAL = '+' -- ends the body of a ticket for several names
local WAKE = sub(LEDGER, 1, string.find(LEDGER, OWN, 1, true) - 1) .. OWN .. 'wake:'
-- No operation looks at more live tickets than this, so that a batch stays short.
-- That many can be passed only where they could all be granted beside the caller.
local MOST_SEEN = 64

local function groupField(rank) return OWN .. 'group:' .. rank end

local function putTicket(names, ticket)
  local rank, life = sub(ticket, 1, 38), tonumber(sub(ticket, 44, 47))
  if life == 0 then return end
  local body, deadline = sub(ticket, 39, 43), after(life)
  if #names > 1 then
    local group = { deadline }
    for i, name in ipairs(names) do group[i + 1] = format('%04d', #name.key) .. name.key end
    pending[groupField(rank)], body = table.concat(group), body .. SEVERAL
  end
  for _, name in ipairs(names) do put(name.tickets, rank, deadline, body) end
end

local function dropTicket(names, ticket)
  local rank = sub(ticket, 1, 38)
  for _, name in ipairs(names) do
    local node = find(name.tickets, rank)
    if node then remove(name.tickets, node) end
  end
  if #names > 1 then pending[groupField(rank)] = false end
end

-- A ticket for several names counts only while all of them could be granted.
-- Otherwise whoever holds one and asks for another would wait behind it for ever.
local function counts(ticket, names)
  if sub(ticket.body, -1) ~= SEVERAL then return true end
  names.counts = names.counts or {}
  if names.counts[ticket.id] == nil then
    local opened, group, at = {}, call('HGET', LEDGER, groupField(ticket.id)) or '', 17
    for _, name in ipairs(names) do opened[name.key] = name end
    local free = group ~= ''
    while free and at <= #group do
      local length = tonumber(sub(group, at, at + 3))
      local key = sub(group, at + 4, at + 3 + length)
      free, at = not conflict(opened[key] or openName(key), sub(ticket.body, 1, 1)), at + 4 + length
    end
    names.counts[ticket.id] = free
  end
  return names.counts[ticket.id]
end

-- Returns the result that refuses a vote because of an earlier ticket, or nil.
local function behind(names, name, vote, rank)
  local tickets = name.tickets
  local ticket = live(tickets, tickets.first)
  local room = ticket and vote.kind == PERMIT and freeSlots(name, vote.limit)
  for _ = 1, MOST_SEEN do
    if not ticket or ticket.id >= rank then return nil end
    if counts(ticket, names) then
      local kind, limit = sub(ticket.body, 1, 1), tonumber(sub(ticket.body, 2, 5))
      if kind == PERMIT and room and limit ~= vote.limit then return 'l' .. limit end
      if room then room = room - 1 end
      if kind == EXCLUSIVE or kind ~= vote.kind or (room and room <= 0) then return 'h' .. ticket.id end
    end
    ticket = live(tickets, ticket.next)
  end
end

-- Wakes the waiters that could now be granted the name, except the caller's own.
local function wake(names, name, ownRank, seat)
  local tickets = name.tickets
  local ticket, kind, room = live(tickets, tickets.first), nil, 1
  while ticket and room > 0 do
    if counts(ticket, names) then
      local limit = tonumber(sub(ticket.body, 2, 5))
      if not kind then
        kind = sub(ticket.body, 1, 1)
        if conflict(name, kind, limit) then return end
        room = kind == EXCLUSIVE and 1 or math.min(MOST_SEEN, kind == PERMIT and freeSlots(name, limit) or MOST_SEEN)
      end
      if room == 0 or sub(ticket.body, 1, 1) ~= kind then return end
      -- An ACL may deny the channel; the waiter's timer covers that.
      if ticket.id ~= ownRank then redis.pcall('PUBLISH', WAKE .. sub(ticket.id, 17, 28), sub(ticket.id, 17) .. seat) end
      room, seat = room - 1, ''
    end
    ticket = room > 0 and live(tickets, ticket.next)
  end
end
