-- What a ticket says, and what is said to its waiter.
--
-- A ticket's body is the kind and limit of the hold that it waits for. If it offers its vote,
-- for a release to grant, the offer follows. A last sign says whether its client was listening.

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

-- A client may be alive and not listen here: it is new, an ACL denies it the channel, or it
-- listens on another node of a Cluster. So only one that did listen, and has stopped, is gone.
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

-- Returns what granting a ticket's offer with the releaser's token comes to, or nil if it
-- may not be. The waiter may be dead, so the vote stands for HandOffLife at most. The
-- message says which server this really is: the releaser may be wrong about that, and
-- messages reach replicas too.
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
