-- The shortcuts for a name that passes from one waiter to the next: a ticket that joins the
-- end of the queue, and a release that grants the name to the first. They take only a live
-- exclusive vote with no tombstone or index beside it.

local WAKE = sub(LEDGER, 1, string.find(LEDGER, OWN, 1, true) - 1) .. OWN .. 'wake:'
local OFFERS = '@' -- follows the limit of a ticket that offers its vote, for a release to grant

-- A ticket that is far back lives longer, and its waiter asks less often. A new one is if the
-- last one is, and the queue is slow enough for its waiters to ask again, which may mend that.
local FAR_LIVES = ${FarLives}

local function joinsFar(firstRank, lastDeadline)
  return tonumber(lastDeadline) > now + SECOND and tonumber(sub(firstRank, ${rank.time})) < now - SECOND / 4
end

-- What follows the sign of an offer, up to a full stop.
local function offerOf(bid)
  return format('%04d', sub(bid, ${bid.mark}) - sub(bid, ${bid.vote.token})) .. sub(bid, ${bid.bucket}) .. sub(bid, ${bid.vote})
end

-- Returns what granting a ticket's offer with the releaser's token comes to, or nil if it
-- may not be. The waiter may be dead, so the vote stands for HandOffLife at most. The
-- message says which server this really is: the releaser may be wrong about that, and
-- messages reach replicas too. It must be sent only once the vote is stored.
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
    channel = WAKE .. sub(rank, ${rank.id.client}),
    message = sub(rank, ${rank.id}) .. OFFERS .. sub(offered, ${vote.id}) .. sub(offered, ${vote.token}) .. token
      .. format('%016d%d %d %s %s', now, maxTTL, ttlCap, identity, history),
  }
end

-- What a refusal says of the holder, in the shape of an inspected vote.
local function aboutHolder(deadline, vote) return format('\n%016d0', tonumber(deadline) - now) .. vote end

if granting and latest <= now and anyKnown then
  local NODE = '^(%d+) (%S+) (%S+) (.*)$'

  local function nodeField(rank, key) return OWN .. 'ticket:' .. rank .. ':' .. key end

  -- Returns the nodes of two tickets, unless the name has an index.
  local function readNodes(key, one, other)
    local found = call('HMGET', LEDGER, OWN .. 'index:s:' .. key, OWN .. 'index:w:' .. key, nodeField(one, key), nodeField(other, key))
    return not found[1] and not found[2], found[3], found[4]
  end

  local function queued(first, last, vote) return first == '-' and vote or '*- - ' .. first .. ' ' .. last .. ' - -  ' .. vote end

  -- Returns the first letter of the refusal, if it has stored the ticket.
  local function join(op, key, first, last, vote)
    local rank, life = sub(op, ${bid.ticket.rank}), tonumber(sub(op, ${bid.ticket.life}))
    if sub(op, ${bid.offers}) ~= '1' or sub(op, ${bid.ticket.kind}) ~= 'x' or life == 0 or last ~= '-' and last >= rank then return false end
    local plain, ahead = readNodes(key, last, last)
    local deadline, prev, _, body = string.match(ahead or '', NODE)
    if not plain or ahead and (deadline <= NOW or sub(body, ${ticketBody.kind}) ~= 'x' or sub(body, -1) == '+') then return false end

    local far = ahead and joinsFar(first, deadline)
    local ends = format('%016d', now + life * 1000 * (far and FAR_LIVES or 1))
    local node = ends .. ' ' .. last .. ' - x' .. sub(op, ${bid.ticket.limit}) .. OFFERS .. offerOf(op) .. '.'
    local writes = { key, queued(ahead and first or rank, rank, vote), nodeField(rank, key), node }
    if ahead then writes[5], writes[6] = nodeField(last, key), deadline .. ' ' .. prev .. ' ' .. rank .. ' ' .. body end
    call('HSET', LEDGER, unpack(writes))
    return far and 'H' or 'h'
  end

  local function pass(op, key, first, last)
    if first == '-' or sub(op, ${release.remain}) ~= NO_REMAIN then return false end
    local plain, front, own = readNodes(key, first, sub(op, ${release.drop.rank}))
    local deadline, _, second, body = string.match(front, NODE)
    if not plain or own or deadline <= NOW or sub(body, ${ticketBody.flag}) ~= OFFERS then return false end
    local bucket = sub(body, ${offer.bucket})
    local found = call('HMGET', LEDGER, bucket, nodeField(second, key))
    local grant = planHandOff(first, body, sub(op, ${release.token}), found[1])
    if not grant then return false end

    if grant.mark > top then top = grant.mark end
    local record = queued(second, last, format('%016d', now + grant.life * 1000) .. grant.vote)
    local writes = { key, record, bucket, grant.mark, TOP, top }
    if found[2] then
      local ends, _, third, offer = string.match(found[2], NODE)
      writes[7], writes[8] = nodeField(second, key), ends .. ' - ' .. third .. ' ' .. offer
    end
    if now > latest + SECOND then
      latest = now
      writes[#writes + 1] = LATEST
      writes[#writes + 1] = NOW
    end
    call('PEXPIRE', key, format('%d', grant.life))
    call('HDEL', LEDGER, nodeField(first, key))
    call('HSET', LEDGER, unpack(writes))
    redis.pcall('PUBLISH', grant.channel, grant.message)
    return true
  end

  local function take(item)
    local op, key, first, last, vote = ARGV[item.at], KEYS[item.firstKey], '-', '-', item.record
    if byte(vote) == LISTS then first, last, vote = string.match(vote, '^%*%- %- (%S+) (%S+) %- %-  (.+)$') end
    if not vote or sub(vote, ${record.vote.kind}) ~= 'x' or sub(vote, ${record.deadline}) <= NOW then return false end
    local holder = sub(vote, ${record.vote.id})
    if byte(op) == RELEASE then return holder == sub(op, ${release.vote.id}) and pass(op, key, first, last) end
    local joined = holder ~= sub(op, ${bid.vote.id}) and join(op, key, first, last, vote)
    if joined then
      reply[#reply + 1] = item.at - FIRST_OP
      reply[#reply + 1] = joined .. holder .. aboutHolder(sub(vote, ${record.deadline}), sub(vote, ${record.vote}))
    end
    return joined
  end

  local left = {}
  for _, item in ipairs(rest) do
    local done = item.record and take(item)
    if not done then left[#left + 1] = item end
  end
  rest = left
  if not rest[1] then return reply end
end
