-- The order of waiters. A ticket with no life ranks, but is not stored.
-- Tickets only decide who goes next; exclusion never rests on them.

local SEVERAL = '+' -- ends the body of a ticket for several names
-- A leading ticket also stands for the waiters behind it in its client, so nobody
-- passes it. Its kind is upper case on the wire, and this follows its limit.
local LEADS = '!'

-- These bounds keep a batch short. A search ends after MOST_SEEN tickets that could all
-- be granted beside the caller. After MOST_PASSED that do not count it goes by the
-- indexes SINGLE and NEAR, and after as many again by SINGLE alone.
local MOST_SEEN, MOST_PASSED = 64, 8

local function forSeveral(ticket) return sub(ticket.body, -1) == SEVERAL end
local function mayBePassed(ticket) return forSeveral(ticket) or ticket.deadline <= NOW end
local function leads(ticket) return sub(ticket.body, ${ticketBody.flag}) == LEADS end
local function kindOf(ticket) return sub(ticket.body, ${ticketBody.kind}) end
local function limitOf(ticket) return tonumber(sub(ticket.body, ${ticketBody.limit})) end

local indexes, groups = {}, {} -- of 6-groups.lua, which a line of plain tickets never needs

local FAR = 16 -- tickets ahead of one that is far back

local function isFar(tickets, rank)
  local node = find(tickets, rank)
  if not node then return tickets.last ~= NONE and tickets.last < rank and joinsFar(tickets.first, find(tickets, tickets.last).deadline) end
  for _ = 1, FAR do node = node and find(tickets, node.prev) end
  return node and node.deadline > NOW
end

-- The offer may be nil. Returns whether the ticket is far back.
local function putTicket(names, ticket, offer)
  local rank, life = sub(ticket, ${ticket.rank}), tonumber(sub(ticket, ${ticket.life}))
  if life == 0 then return end
  local sent = sub(ticket, ${ticket.kind})
  local kind, deadline = string.lower(sent), after(life)
  local body = kind .. sub(ticket, ${ticket.limit}) .. (kind == sent and '' or LEADS)
  if #names > 1 or names.standsForMore then return groups.put(names, rank, deadline, body .. SEVERAL) end
  local name = names[1]
  local far = offer and isFar(name.tickets, rank)
  put(name.tickets, rank, far and after(life * FAR_LIVES) or deadline, offer and body .. OFFERS .. offer .. '.' or body)
  -- Then the last ticket is far back too, and by it those that join; see joinsFar.
  local last = far and find(name.tickets, name.tickets.last)
  if last and last.deadline > NOW and sub(last.body, ${ticketBody.flag}) == OFFERS and tonumber(last.deadline) <= now + SECOND then
    put(name.tickets, last.id, after(life * FAR_LIVES), last.body)
  end
  local stored = find(name.tickets, rank)
  -- An expired ticket ahead would start an index, which lasts until the queue is empty.
  local ahead, removed = find(name.tickets, stored.prev), 0
  while ahead and ahead.deadline <= NOW and mayExpireMore(removed) do
    expire(name.tickets, ahead)
    ahead, removed = find(name.tickets, stored.prev), removed + 1
  end
  if ahead and (name.indexed or mayBePassed(ahead) or kindOf(ahead) == SHARED) then indexes.addSingle(name, stored) end
  return far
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
      if #names > 1 then
        indexes.drop(name, NEAR, rank)
      elseif name.indexed then
        local follower = find(name.tickets, node.next)
        if follower and not forSeveral(follower) then indexes.addSingle(name, follower) end
        indexes.drop(name, SINGLE, rank)
        indexes.drop(name, WRITER, rank)
      end
    end
  end
  if #names > 1 then groups.drop(names, rank, string.lower(kind)) end
end

-- Iterates in order over a name's tickets that count, up to a rank if one is given.
-- While waking, it reindexes each of the others that it looks at.
local function counting(names, name, rank, waking)
  local tickets, passed, previous = name.tickets, 0, nil
  return function()
    local ticket = live(tickets, previous and previous.next or tickets.first)
    while ticket and (not rank or ticket.id < rank) do
      if not forSeveral(ticket) or groups.counts(names, ticket) then
        previous = ticket
        return ticket
      end
      if waking then groups.reindex(names, name, ticket) end
      passed = passed + 1
      if passed < MOST_PASSED then
        ticket = live(tickets, ticket.next)
      else
        local single = indexes.after(name, SINGLE, ticket.id)
        local near = passed < 2 * MOST_PASSED and indexes.after(name, NEAR, ticket.id)
        ticket = near and (not single or near.id < single.id) and near or single
      end
    end
  end
end

-- Returns the result that refuses a vote because of an earlier ticket, or nil.
local function behind(names, name, vote, rank)
  if name.tickets.first == NONE then return nil end
  local room, seen = vote.kind == PERMIT and freeSeats(name, vote.limit), 0
  for ticket in counting(names, name, rank) do
    local kind, limit = kindOf(ticket), limitOf(ticket)
    -- One that takes the semaphore to be smaller may have no use for the seats that are free.
    if room and (limit >= vote.limit or freeSeats(name, limit) > 0) then room = room - 1 end
    if kind == EXCLUSIVE or kind ~= vote.kind or leads(ticket) or (room and room <= 0) then return 'h' .. ticket.id end
    seen = seen + 1
    if seen == MOST_SEEN then
      local writer = indexes.after(name, WRITER, ticket.id)
      return vote.kind == SHARED and writer and writer.id < rank and 'h' .. writer.id or nil
    end
  end
end

-- Wakes the waiters that could now be granted the name, except the caller's own. One that
-- offers its vote is first passed to handOff, which says whether it has granted that.
local function wake(names, name, ownRank, seat, handOff)
  if name.tickets.first == NONE then return end
  local holder = find(name.votes, name.votes.last)
  if holder and sub(holder.body, ${vote.kind}) == EXCLUSIVE then return end
  if names.droppedBlocked and not name.votes.changed then return end -- that ticket held nobody back

  local kind, room
  for ticket in counting(names, name, nil, true) do
    if not kind then
      kind = kindOf(ticket)
      if conflict(name, kind) then return end
      room = kind == EXCLUSIVE and 1 or math.min(MOST_SEEN, kind == PERMIT and freeSeats(name, limitOf(ticket)) or MOST_SEEN)
    end
    if room == 0 or kindOf(ticket) ~= kind then return end
    if forSeveral(ticket) then groups.reindex(names, name, ticket) end
    if ticket.id ~= ownRank and sub(ticket.body, ${ticketBody.flag}) == OFFERS and handOff(name, ticket) then return end
    -- An ACL may deny the channel; the waiter's timer covers that.
    if ticket.id ~= ownRank then redis.pcall('PUBLISH', WAKE .. sub(ticket.id, ${rank.id.client}), sub(ticket.id, ${rank.id}) .. seat) end
    room, seat = room - 1, ''
    if room == 0 or leads(ticket) then return end
  end
end
