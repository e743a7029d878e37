-- A name's queue of tickets. It only decides who goes next, and exclusion never rests on it.
-- docs/explanation/waiting.md gives the order that a user can rely on. The scenarios in
-- ../testdata/queue show the queue step by step. Test a change there first; go test -update rewrites
-- their results. Then run this package's other tests, which bound what a script costs, and those of
-- internal/testbed/sim, which show how long whole clients wait.
--
-- A waiter that is refused leaves a ticket. Its id in the list is its rank: the time at which the wait
-- began, and a unique id. Ranks compare as strings, and are the same on every master. There are three
-- rules, each in one function:
--
--   behind     no vote is granted that would keep out an earlier ticket
--   putTicket  a waiter has one ticket, at the name that has last refused it
--   wake       when a name has room, the first waiters that fit are told, or handed the name
--
-- shortcut_queue.lua does the usual cases of putTicket and of a hand-off by itself, so a change to
-- those must be made there too.

--include tickets
--include votes

-- Redis does nothing else while a script runs, so a long queue must not make a long script. A request
-- looks at no more than this many tickets that could hold the name beside it, and overtakes any behind
-- those.
local MOST_SEEN = 64

-- For the same reason a script has a budget of wake-ups. Once that is spent, each call of wake still
-- reaches a few waiters, so that no name stands idle. A waiter that nobody wakes asks again by its
-- timer, which takes up to a second.
local LEAST_WOKEN = 64
local wakesLeft = 1024

local function kindOf(ticket) return sub(ticket.body, ${ticketBody.kind}) end
local function limitOf(ticket) return tonumber(sub(ticket.body, ${ticketBody.limit})) end

-- Reports whether an older client's ticket for several names is blocked on another of them. Such a
-- client stores its ticket on all the names, ends it with a plus, and lists the names in a field. That
-- can deadlock, as putTicket explains, so the ticket counts only while its other names are free.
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

-- Returns the first ticket from id on whose waiter can use its turn. It removes the ones before that,
-- which have expired, hung up or wait elsewhere. If they are too many for one script, it returns nil.
local function nextWaiter(name, id)
  local ticket, removed = live(name.tickets, id), 0
  while ticket and (hasHungUp(ticket.id, ticket.body) or waitsElsewhere(name, ticket)) do
    if not mayExpireMore(removed) then return nil end
    expire(name.tickets, ticket)
    ticket, removed = live(name.tickets, ticket.next), removed + 1
  end
  return ticket
end

-- Returns the result that refuses a vote because of an earlier ticket, or nil. Only a ticket that the
-- vote would keep out is in the way. So a reader passes earlier readers, and a permit passes earlier
-- permits while a seat is left for each of them.
local function behind(name, vote, rank)
  if name.tickets.first == NONE then return nil end
  local room, id = vote.kind == PERMIT and freeSeats(name, vote.limit), name.tickets.first
  for _ = 1, MOST_SEEN do
    local ticket = id < rank and nextWaiter(name, id)
    if not ticket or ticket.id >= rank then return nil end
    local kind, limit = kindOf(ticket), limitOf(ticket)
    -- An earlier permit needs a seat, unless its semaphore is smaller and has none of the free ones.
    if room and (limit >= vote.limit or freeSeats(name, limit) > 0) then room = room - 1 end
    if kind == EXCLUSIVE or kind ~= vote.kind or (room and room <= 0) then return ${result.held} .. ticket.id end
    id = ticket.next
  end
end

-- Takes a ticket out of the queues of these names. It stays at the name except, if one is given.
local function dropTicket(names, rank, except)
  for _, name in ipairs(names) do
    local ticket = name ~= except and find(name.tickets, rank)
    if ticket then
      remove(name.tickets, ticket)
      name.tickets.vacated = true
    end
  end
end

-- Returns the first name that has a holder or a waiter. A ticket that no name has refused goes there,
-- because that is where its waiter is likely to have to wait.
local function busiest(names)
  for _, name in ipairs(names) do
    if find(name.votes, name.votes.last) or live(name.tickets, name.tickets.first) then return name end
  end
  return names[1]
end

-- Stores a ticket, unless it has no life and was sent only for its rank. The refuser is the name that
-- has refused it, and bid is the acquire that carries it. Both are nil if a release stores it.
--
-- A waiter for several names queues at only one. Suppose that Bob wants x and y, and Alice holds x. If
-- Bob's ticket also kept y, and Alice then asked for y, each would wait for the other for ever.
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

-- A permit's wake-up suggests a seat, so that permits do not all ask for the same one. seatsLeft counts
-- the free seats down to 1 as the waiters are woken. If the name has no holder, each waiter gets a
-- different seat. Otherwise only the last gets the one that has come free, which may be nil: those
-- ahead of it had room already, and are on their way to other seats.
local function suggestSeat(holder, seatsLeft, freed)
  if not holder then return seatsLeft - 1 end
  return seatsLeft == 1 and freed
end

-- Wakes the waiters that could now be granted the name: one writer, or the readers at the front, or as
-- many permits as there are free seats. If the first waiter offers its vote, it is handed the name
-- instead. The cause says what has happened, and each of its parts may be nil:
--
--   rank   the caller's own ticket, which needs no waking
--   kind   of the vote or ticket that has left
--   seat   that has come free
--   token  that the releaser proposes for a hand-off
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
  for _ = 1, math.min(room, math.max(wakesLeft, LEAST_WOKEN)) do
    if not ticket or kindOf(ticket) ~= kind then return end
    local seat = kind == PERMIT and suggestSeat(holder, room, cause.seat) or ''
    -- An ACL may deny the channel; the waiter's timer covers that.
    if ticket.id ~= cause.rank then redis.pcall('PUBLISH', channelOf(ticket.id), sub(ticket.id, ${rank.id}) .. seat) end
    room, wakesLeft = room - 1, wakesLeft - 1
    ticket = room > 0 and nextWaiter(name, ticket.next)
  end
end
