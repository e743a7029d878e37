-- What a ticket contains, and the messages that its waiter gets.
--
-- A ticket's body begins with the kind and the limit of the hold that it waits for. An offer may
-- follow: the vote that the waiter wants, so that a release can grant it at once, which is called a
-- hand-off. The last character says whether the client was subscribed when the ticket was stored.
--
-- That character is ~ if it was subscribed. Otherwise an offer ends with a full stop, and any other
-- body has no such character. An older client may add !, which is ignored, or +, for which see
-- waitsElsewhere in queue.lua.

--include masters

local WAKE = sub(LEDGER, 1, string.find(LEDGER, OWN, 1, true) - 1) .. OWN .. 'wake:'
local OFFERS, LISTENS = '@', '~'

local function channelOf(rank) return WAKE .. sub(rank, ${rank.id.client}) end

local listeners = {} -- by channel

-- Returns how many connections of a waiter's client listen on this server, or -1 if the
-- server does not tell.
local function listenersOf(rank)
  local channel = channelOf(rank)
  if not listeners[channel] then
    local counted = redis.pcall('PUBSUB', 'NUMSUB', channel)
    listeners[channel] = type(counted) == 'table' and counted[2] or -1
  end
  return listeners[channel]
end

-- A process that dies closes its subscription, so its tickets can go at once, without holding up the
-- queue until they expire. But a live client may not listen here either: it is new, an ACL denies it
-- the channel, or it listens on another node of a Cluster. So a waiter has hung up only if it did
-- listen, and has stopped.
local function hasHungUp(rank, body) return sub(body, -1) == LISTENS and listenersOf(rank) == 0 end

-- Returns the body to store for a ticket as it was sent. The acquire that carries it may be nil.
local function ticketBody(ticket, bid)
  local body = sub(ticket, ${ticket.kind}) .. sub(ticket, ${ticket.limit})
  local listens = listenersOf(sub(ticket, ${ticket.rank})) > 0
  if not bid or sub(bid, ${bid.offers}) ~= '1' then return listens and body .. LISTENS or body end
  local spareTokens = format('%04d', sub(bid, ${bid.mark}) - sub(bid, ${bid.vote.token}))
  return body .. OFFERS .. spareTokens .. sub(bid, ${bid.bucket}) .. sub(bid, ${bid.vote}) .. (listens and LISTENS or '.')
end

local function offers(body) return sub(body, ${ticketBody.flag}) == OFFERS end

-- Works out the hand-off of a name to a ticket's offer, and changes nothing. Returns nil if there may
-- be none. No second round can raise the token, so the releaser's token must be above all earlier
-- ones. The waiter may be dead, so the vote stands for HandOffLife at most.
--
-- The waiter gets only a message, with no INFO behind it to show who sent it. The releaser may be
-- wrong about this server's identity, and messages also reach replicas. So the script reads the
-- replication history itself, and puts it into the message for the waiter to check.
local function planHandOff(rank, body, token, previousMark)
  if not granting or token <= floor or token <= (previousMark or ZERO) then return nil end
  local info = not bestEffort and redis.pcall('INFO', 'replication')
  local history = bestEffort and '' or type(info) == 'string' and string.match(info, 'role:master.-master_replid:(%w+)')
  if not history then return nil end
  local offered = sub(body, ${offer.vote}, -2)
  return {
    vote = sub(offered, 1, ${#vote} - ${#vote.token}) .. token .. sub(offered, ${vote.label}),
    life = math.min(tonumber(sub(offered, ${vote.ttl})), ${HandOffLife}),
    mark = format('%016d', token + tonumber(sub(body, ${offer.spare}))),
    channel = channelOf(rank),
    message = sub(rank, ${rank.id}) .. OFFERS .. sub(offered, ${vote.id}) .. sub(offered, ${vote.token}) .. token
      .. format('%016d%d %d %s %s', now, maxTTL, ttlCap, identity, history),
  }
end

-- The waiter takes the message for its vote, so this must come after the vote is stored.
local function publishHandOff(planned) redis.pcall('PUBLISH', planned.channel, planned.message) end

-- What a refusal says of the holder, in the shape of an inspected vote.
local function aboutHolder(deadline, vote) return format('\n%016d0', tonumber(deadline) - now) .. vote end
