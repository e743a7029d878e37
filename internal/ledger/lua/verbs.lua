-- The verbs that give, keep and take back votes. Each works on all of its names or on none, and
-- is safe to repeat. It returns nothing if it is simply done, or else one of the results that
-- result.go lists.

--include state
--include queue
--include shortcut_together

local verbs = {}

-- An acquire, a swap and a raise are bids. Returns the vote, the ticket and the buckets.
local function parseBid(op, names)
  local buckets, voteEnds = bucketsOf(op, #names)
  return parseVote(sub(op, ${bid.vote}, voteEnds)), sub(op, ${bid.ticket}), buckets
end

-- Stores a vote on its names and raises their token marks. If an earlier mark was not below the vote's
-- token, the result reports it, and the client must then choose a higher token.
local function grant(op, names, vote, buckets, deadline)
  local mark, previous = sub(op, ${bid.mark}), ZERO
  for i, stored in ipairs(call('HMGET', LEDGER, unpack(buckets))) do
    local earlier = raiseMark(buckets[i], stored, mark)
    if earlier > previous then previous = earlier end
    putVote(names[i], vote, deadline)
  end
  if previous >= sub(vote.text, ${vote.token}) then return ${result.earlierMark} .. previous end
end

-- Adds to a refusal what helps the caller: the seats, if it only asked for the wrong one, and a vote
-- that holds the name, so that it knows who that is and when it expires.
local function explain(refusal, name, vote, rank)
  local onlyTheSeat = vote.kind == PERMIT and name.seats ~= '' and not conflict(name, PERMIT) and not foreignKey(name)
  if onlyTheSeat and freeSeats(name, vote.limit) > 0 and not behind(name, vote, rank) then
    refusal = refusal .. ' ' .. seatsOf(name, vote.limit)
  end
  local holder = find(name.votes, name.votes.last)
  return holder and refusal .. aboutHolder(holder.deadline, holder.body) or refusal
end

-- Grants a vote, unless an obstacle or an earlier ticket is in its way. A refusal stores the caller's
-- ticket. A vote that is present already, as after a hand-off, waits behind no ticket.
local function acquire(op, names)
  local vote, ticket, buckets = parseBid(op, names)
  if not granting then return ${result.cannotVote} end
  local rank = sub(ticket, ${ticket.rank})
  local refusal, present, refuser = obstacle(names, vote)
  for _, name in ipairs(names) do
    if not refusal and not present then refusal, refuser = behind(name, vote, rank), name end
  end

  if not refusal then
    dropTicket(names, rank)
    local result, name = grant(op, names, vote, buckets, after(vote.ttl)), names[1]
    -- The other masters may refuse this seat, and the caller then needs one that is free here too.
    if vote.kind ~= PERMIT or name.votes.first == name.votes.last then return result end
    return (result or ${result.earlierMark} .. '0') .. ' ' .. seatsOf(name, vote.limit)
  end
  if sub(refusal, 1, 1) ~= ${result.held} then return refusal end

  refusal = explain(refusal, refuser, vote, rank)
  putTicket(names, ticket, refuser, op)
  -- Nothing runs when a holder or a ticket expires, so this request may be the first to see that. It
  -- may also have moved its own ticket away from a name. Either can let another waiter in.
  for _, name in ipairs(names) do
    if name.votes.vacated or name.tickets.vacated then wake(name, { rank = rank }) end
  end
  return refusal
end

-- Resumes a detached lease: replaces the old vote by a new one, only where the old one still stands.
-- So of two processes that resume the same lease, only one gets this master. The old vote's id travels
-- in the ticket's field.
verbs[${verb.swap}] = function(op, names)
  local vote, ticket, buckets = parseBid(op, names)
  if not granting then return ${result.cannotVote} end
  local old = parseVote(sub(ticket, ${ticket.rank.id}) .. sub(vote.text, ${#id} + 1))
  local deadline = after(vote.ttl)
  if not findVote(names[1], vote) then
    local refusal, present = obstacle(names, old)
    if refusal or not present or find(names[1].tombstones, vote.id) then return ${result.gone} end
    for _, name in ipairs(names) do
      local node = findVote(name, old)
      if node.deadline > deadline then deadline = node.deadline end
      removeVote(name, node)
      putTombstone(name, old.id, old.ttl, RELEASED)
    end
  end
  return grant(op, names, vote, buckets, deadline)
end

-- The second round of an acquire, which stores a higher token or confirms a slow win. It never puts a
-- vote back: if the vote has gone since the first round, another may have held the name meanwhile.
verbs[${verb.raise}] = function(op, names)
  local vote, _, buckets = parseBid(op, names)
  if not granting then return ${result.cannotVote} end
  local refusal, present = obstacle(names, vote)
  if refusal or not present then return ${result.gone} end
  grant(op, names, vote, buckets, NOW)
end

-- A proof ends a new primary's quarantine early, by copying the old primary's votes to it. Suppose
-- that a slow proof is under way while Alice renews here, and counts that as a reclaim. The proof
-- could then replace her vote by its older copy, which would expire during her lease.
--
-- So once a reclaim could count, a renewal first rules out every proof. Without the replaced marker
-- none can start. And a millisecond more of quarantine gives the ledger another version, so that those
-- under way fail.
local function closeStamp()
  local basis, stranger, replaced = readStamp()
  if replaced == NONE or heir or now - start < ${ProofTime} * 1000 then return end
  length = length + 1000
  writeQuarantine(basis, stranger, NONE, 0)
  reply[2] = describe()
end

-- Has a vote stand for its TTL from now, or for the request's least time if that is longer. Renewing a
-- writer's vote as a reader's downgrades it.
--
-- A vote that is absent is put back, even in quarantine, but the result then says so. Alice's vote may
-- have expired, and Bob may have held the name in between, so the client must judge whether it counts.
local function renew(op, names)
  local vote = parseVote(sub(op, ${renewal.vote}))
  local refusal, present = obstacle(names, vote)
  if refusal then return refusal end
  if quarantine then closeStamp() end
  local deadline = after(math.max(vote.ttl, tonumber(sub(op, ${renewal.least}))))
  local downgrades = present and vote.kind == SHARED and not isReader(findVote(names[1], vote))
  for _, name in ipairs(names) do putVote(name, vote, deadline) end
  for _, name in ipairs(downgrades and names or {}) do wake(name, {}) end
  if not present then return ${result.refilled} end
end

-- Removes a vote, and lets the next waiters in. It matches the vote by its id, so Alice's late release
-- cannot free the name that Bob holds by now.
--
-- The request may ask that the vote remain for some ms, and for a tombstone, which refuses an acquire
-- that is still on its way. It may also drop one ticket and store another.
local function release(op, names)
  local vote, remain = parseVote(sub(op, ${release.vote})), sub(op, ${release.remain})
  local stands, result = after(tonumber(remain)), nil
  for _, name in ipairs(names) do
    local node, tombstone = findVote(name, vote), find(name.tombstones, vote.id)
    if not node then
      result = ${result.absent}
    elseif stands == NOW or tombstone and tombstone.body == REVOKED then
      removeVote(name, node)
    elseif stands < node.deadline then
      put(name.votes, node.id, stands, node.body)
      -- An expiry wakes nobody, so the first waiter has to ask when that will be.
      local first = nextWaiter(name, name.tickets.first)
      if first then redis.pcall('PUBLISH', channelOf(first.id), sub(first.id, ${rank.id})) end
    end
    -- A proof may yet copy this vote here from the old primary, and must not bring it back.
    if not admitted and stands == NOW then
      putTombstone(name, vote.id, vote.ttl, ENDED)
    elseif sub(op, ${release.tombstone}) == '1' then
      putTombstone(name, vote.id, vote.ttl, RELEASED)
    end
  end
  dropTicket(names, sub(op, ${release.drop.rank}))
  if granting then putTicket(names, sub(op, ${release.store})) end

  -- A release of several names hands none off. They may share a token mark, and the one token that it
  -- carries could be above that mark only once.
  local cause = { rank = sub(op, ${release.store.rank}), kind = vote.kind, token = #names == 1 and sub(op, ${release.token}) }
  cause.seat = vote.kind == PERMIT and not result and stands == NOW and vote.node
  for _, name in ipairs(names) do
    if name.votes.changed or name.tickets.vacated then wake(name, cause) end
  end
  return result
end

-- Gives a stored ticket another rank. It keeps its offer, so that no hand-off is lost meanwhile.
-- But a ticket that already has that rank is from a later acquire, whose offer is the one to keep.
verbs[${verb.move}] = function(op, names)
  local rank = sub(op, ${move.to})
  for _, name in ipairs(names) do
    local ticket = find(name.tickets, sub(op, ${move.from}))
    if ticket then
      remove(name.tickets, ticket)
      if not find(name.tickets, rank) then put(name.tickets, rank, ticket.deadline, ticket.body) end
      wake(name, { rank = rank, kind = kindOf(ticket) })
    end
  end
end

-- Revokes a vote, by a tombstone that refuses its renewals. The tombstone is left even where the vote
-- is absent, or the holder would put its vote back there. It lasts two TTLs, to outlast the lease.
--
-- The vote itself stays, cut to one TTL, because its holder may be at work until then. Only a forced
-- revocation removes it. If another tombstone stands in the vote's place, the lease may have been
-- resumed under a new id, and the result tells the client to look again.
local function revoke(op, names)
  if heir then return ${result.cannotVote} end -- its holder renews elsewhere
  local vote, name = parseVote(sub(op, ${revocation.vote})), names[1]
  local node, last = findVote(name, vote), after(vote.ttl)
  local before = find(name.tombstones, vote.id)
  local replaced = not node and before and before.body ~= REVOKED
  if node and sub(op, ${header.verb}) == ${verb.forceRevoke} then
    removeVote(name, node)
    wake(name, { kind = vote.kind, seat = vote.kind == PERMIT and vote.node })
  elseif node and node.deadline > last then
    put(name.votes, node.id, last, node.body)
  end
  putTombstone(name, vote.id, 2 * vote.ttl, REVOKED)
  if replaced then return ${result.absent} end
end

-- Tells those who watch the name to look at it. An ACL may deny the channel, which is no error.
verbs[${verb.announce}] = function(_, names) redis.pcall('PUBLISH', WAKE .. 'watchers', names[1].key) end

verbs[${verb.acquire}], verbs[${verb.acquireOne}], verbs[${verb.acquireAll}] = acquire, acquire, acquire
verbs[${verb.release}], verbs[${verb.releaseOne}], verbs[${verb.releaseAll}] = release, release, release
verbs[${verb.renew}], verbs[${verb.renewOne}] = renew, renew
verbs[${verb.revoke}], verbs[${verb.forceRevoke}] = revoke, revoke
