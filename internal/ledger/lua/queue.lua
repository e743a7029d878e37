-- A name's queue of tickets, in the order of their ranks; docs/waiting.md gives the rules.
-- Tickets only decide who goes next. Exclusion never rests on them.

--include tickets
--include votes

-- These keep a script short. A request looks at no more than MOST_SEEN tickets that could all
-- hold the name beside it. It may wake as many, or what the script has left of a greater number.
-- Those whom nobody wakes ask again by their timers.
local MOST_SEEN, wakesLeft = 64, 1024

local function kindOf(ticket) return sub(ticket.body, ${ticketBody.kind}) end
local function limitOf(ticket) return tonumber(sub(ticket.body, ${ticketBody.limit})) end

-- An older client stores a ticket for several names on all of them, ends it with a plus, and
-- lists the names in a field. If it kept this name while it waits for another, the holder of that
-- one could wait behind it for ever.
local function waitsElsewhere(name, ticket)
  if sub(ticket.body, -1) ~= '+' then return false end
  local group, at = call('HGET', LEDGER, OWN .. 'group:' .. ticket.id) or '', ${group.keys}
  while at <= #group do
    local from = at + ${#sized.size}
    at = from + tonumber(sub(group, at, from - 1))
    local key = sub(group, from, at - 1)
    local other = key ~= name.key and (opened[key] or openName(key, call('HGET', LEDGER, key)))
    local first = other and live(other.tickets, other.tickets.first)
    if other and (conflict(other, kindOf(ticket)) or first and first.id < ticket.id) then return true end
  end
  return false
end

-- Returns the first ticket from id on whose waiter can use its turn, and removes those that
-- it passes. If they are too many, it returns nil.
local function nextWaiter(name, id)
  local ticket, removed = live(name.tickets, id), 0
  while ticket and (hasHungUp(ticket.id, ticket.body) or waitsElsewhere(name, ticket)) do
    if not mayExpireMore(removed) then return nil end
    expire(name.tickets, ticket)
    ticket, removed = live(name.tickets, ticket.next), removed + 1
  end
  return ticket
end

-- Returns the result that refuses a vote because of an earlier ticket, or nil.
local function behind(name, vote, rank)
  if name.tickets.first == NONE then return nil end
  local room, id = vote.kind == PERMIT and freeSeats(name, vote.limit), name.tickets.first
  for _ = 1, MOST_SEEN do
    local ticket = id < rank and nextWaiter(name, id)
    if not ticket or ticket.id >= rank then return nil end
    local kind, limit = kindOf(ticket), limitOf(ticket)
    -- One that takes the semaphore to be smaller may have no use for the seats that are free.
    if room and (limit >= vote.limit or freeSeats(name, limit) > 0) then room = room - 1 end
    if kind == EXCLUSIVE or kind ~= vote.kind or (room and room <= 0) then return ${result.held} .. ticket.id end
    id = ticket.next
  end
end

-- Takes a ticket out of the queues of these names, but for one that may be nil.
local function dropTicket(names, rank, except)
  for _, name in ipairs(names) do
    local ticket = name ~= except and find(name.tickets, rank)
    if ticket then
      remove(name.tickets, ticket)
      name.tickets.vacated = true
    end
  end
end

-- Where no name has refused a waiter, it belongs where it will meet its rivals.
local function busiest(names)
  for _, name in ipairs(names) do
    if find(name.votes, name.votes.last) or live(name.tickets, name.tickets.first) then return name end
  end
  return names[1]
end

-- Stores a ticket at one of its names, unless it has no life and only ranks its bearer. The name
-- that has refused it, and the acquire that carries it, are nil for a release's.
local function putTicket(names, ticket, refuser, bid)
  local rank, life = sub(ticket, ${ticket.rank}), tonumber(sub(ticket, ${ticket.life}))
  if life == 0 then return end
  local name = refuser or busiest(names)
  dropTicket(names, rank, name)
  put(name.tickets, rank, after(life), ticketBody(ticket, bid))
end

-- Grants a free name to the vote that its first ticket offers, if planHandOff allows it.
local function handOff(name, ticket, token)
  local bucket = sub(ticket.body, ${offer.bucket})
  local storedMark = call('HGET', LEDGER, bucket)
  local planned = planHandOff(ticket.id, ticket.body, token, storedMark)
  local vote = planned and parseVote(planned.vote)
  if not vote or obstacle({ name }, vote) then return false end
  raiseMark(bucket, storedMark, planned.mark)
  putVote(name, vote, after(planned.life))
  remove(name.tickets, ticket)
  name.handOff = planned
  return true
end

-- Wakes the waiters that could now be granted the name. Each part of the cause may be nil:
--
--   rank   the ticket of whoever asks, who needs no waking
--   kind   of the vote or ticket that has left
--   seat   that has come free
--   token  for a hand-off
local function wake(name, cause)
  local holder = find(name.votes, name.votes.last)
  if name.tickets.first == NONE or holder and sub(holder.body, ${vote.kind}) == EXCLUSIVE then return end
  local ticket = nextWaiter(name, name.tickets.first)
  local kind = ticket and kindOf(ticket)
  if not ticket or conflict(name, kind) then return end
  -- No reader waits for another. Without this, each that leaves would wake all the rest again.
  if kind == SHARED and cause.kind == SHARED then return end
  if cause.token and ticket.id ~= cause.rank and offers(ticket.body) and handOff(name, ticket, cause.token) then return end

  local room = kind == EXCLUSIVE and 1 or kind == PERMIT and freeSeats(name, limitOf(ticket)) or math.huge
  for _ = 1, math.min(room, math.max(wakesLeft, MOST_SEEN)) do
    if not ticket or kindOf(ticket) ~= kind then return end
    -- If no seat is taken, each gets another. Otherwise those ahead of the last had room before
    -- this seat came free, and are on their way to others.
    local seat = kind == PERMIT and not holder and room - 1 or room == 1 and cause.seat or ''
    -- An ACL may deny the channel; the waiter's timer covers that.
    if ticket.id ~= cause.rank then redis.pcall('PUBLISH', channelOf(ticket.id), sub(ticket.id, ${rank.id}) .. seat) end
    room, wakesLeft = room - 1, wakesLeft - 1
    ticket = room > 0 and nextWaiter(name, ticket.next)
  end
end
