-- The verbs that give, keep and take back votes. Each works on all of its names
-- or on none, and is safe to repeat. It returns nothing if done, or a result:
--
--   m<mark>   granted; the previous mark if that was not below the token, or 0;
--             then a space and the seats, if other permits are held
--   f         refilled: the vote was absent, and is there now
--   h<who>    held by who, or who is ahead; then a space and the seats, if any is free;
--             for an acquire, then a new line and a vote that stands, if any
--   H<who>    the same, and the ticket is far back
--   hexpired  expired readers have yet to be removed
--   b         tombstoned: the vote was released or revoked
--   g         gone: the vote is not there
--   a         done, and the vote that was to be released or revoked had gone
--   u         the ledger may not vote
--   k<what>   the name's key is no lock

local verbs = {}
local RELEASED, REVOKED = 'released', 'revoked'
local ENDED = 'ended' -- released for good on a ledger that may yet inherit the vote

local function putTombstone(name, id, ms, why)
  local old = find(name.tombstones, id)
  if not (old and old.body == REVOKED) then put(name.tombstones, id, after(ms), why) end
end

-- What keeps a vote off these names, whether it is new or a refill. Also returns
-- whether the vote already stands on them all.
local function obstacle(names, vote)
  local standing = true
  for _, name in ipairs(names) do
    if find(name.tombstones, vote.id) then return 'b' end
    if not findVote(name, vote) then
      standing = false
      local refusal = refuseVote(name, vote)
      if refusal then return refusal end
    end
    local foreign = foreignKey(name)
    if foreign then return foreign == 'lock' and 'hplain' or 'k' .. foreign end
  end
  return nil, standing
end

local function raiseTop(mark)
  if mark <= top then return end
  top = mark -- a statement of its own, as the Lua of miniredis gets a mixed assignment wrong
  pending[TOP] = mark
end

-- An acquire, a swap and a raise are bids. Returns the vote, the ticket and the buckets.
local function parseBid(op, names)
  local buckets, ends = { sub(op, ${bid.bucket}) }, #op - ${#bid.bucket} * (#names - 1)
  for at = ends + 1, #op, ${#bid.bucket} do buckets[#buckets + 1] = sub(op, at, at + ${#bid.bucket} - 1) end
  return parseVote(sub(op, ${bid.vote}, ends)), sub(op, ${bid.ticket}), buckets
end

local function grant(op, names, vote, buckets, deadline)
  local mark, previous = sub(op, ${bid.mark}), floor
  for i, old in ipairs(call('HMGET', LEDGER, unpack(buckets))) do
    if old and old > previous then previous = old end
    if not old or old < mark then pending[buckets[i]] = mark end
    putVote(names[i], vote, deadline)
  end
  raiseTop(mark)
  if previous >= sub(vote.text, ${vote.token}) then return 'm' .. previous end
end

function verbs.A(op, names) -- acquire
  local vote, ticket, buckets = parseBid(op, names)
  if not granting then return 'u' end
  local refusal, standing = obstacle(names, vote)
  local first, rank = names[1], sub(ticket, ${ticket.rank})
  if refusal and vote.kind == PERMIT and first.seats ~= '' and not conflict(first, PERMIT)
      and not foreignKey(first) and freeSeats(first, vote.limit) > 0 and not behind(names, first, vote, rank) then
    refusal = refusal .. ' ' .. seatsOf(first, vote.limit)
  end
  for _, name in ipairs(names) do
    if not refusal and not standing then refusal = behind(names, name, vote, rank) end
  end
  if not refusal then
    dropTicket(names, ticket)
    local result = grant(op, names, vote, buckets, after(vote.ttl))
    if vote.kind ~= PERMIT or first.votes.first == first.votes.last then return result end
    return (result or 'm0') .. ' ' .. seatsOf(first, vote.limit)
  end
  -- Whether a ticket for several names counts is read from the ledger alone, so
  -- it must not stand while another library's lock is in its way.
  if refusal == 'hplain' and #names > 1 then
    dropTicket(names, ticket)
  elseif sub(refusal, 1, 1) == 'h' then
    local far = putTicket(names, ticket, sub(op, ${bid.offers}) == '1' and offerOf(op))
    if far then return 'H' .. sub(refusal, 2) end
  end
  return refusal
end

function verbs.S(op, names) -- swap: the ticket has the id of the vote to replace
  local vote, ticket, buckets = parseBid(op, names)
  if not granting then return 'u' end
  local old = parseVote(sub(ticket, ${ticket.rank.id}) .. sub(vote.text, ${#id} + 1))
  local deadline = after(vote.ttl)
  if not findVote(names[1], vote) then
    local refusal, standing = obstacle(names, old)
    if refusal or not standing or find(names[1].tombstones, vote.id) then return 'g' end
    for _, name in ipairs(names) do
      local node = findVote(name, old)
      if node.deadline > deadline then deadline = node.deadline end
      removeVote(name, node)
      putTombstone(name, old.id, old.ttl, RELEASED)
    end
  end
  return grant(op, names, vote, buckets, deadline)
end

function verbs.T(op, names) -- raise the token, only where the vote is still ours
  local vote, _, buckets = parseBid(op, names)
  if not granting then return 'u' end
  local refusal, standing = obstacle(names, vote)
  if refusal or not standing then return 'g' end
  grant(op, names, vote, buckets, NOW)
end

local function noHandOff() return false end

-- A proof rewrites the heir's votes, and would take back one that a reclaim has counted. So once a
-- reclaim could count, a renewal first closes the stamp: with no replaced marker no proof can start,
-- and with another length the ledger has another version, so that those under way fail.
local function closeStamp()
  local basis, stranger, replaced = readStamp()
  if replaced == NONE or heir or now - start < ${ProofTime} * 1000 then return end
  length = length + 1000
  writeQuarantine(basis, stranger, NONE, 0)
  reply[2] = describe()
end

-- renew, for the TTL or for the least time to stand. Renewing a writer's vote as a reader's downgrades it.
function verbs.N(op, names)
  local vote = parseVote(sub(op, ${renewal.vote}))
  local refusal, standing = obstacle(names, vote)
  if refusal then return refusal end
  if quarantine then closeStamp() end
  local deadline = after(math.max(vote.ttl, tonumber(sub(op, ${renewal.least}))))
  local downgrades = standing and vote.kind == SHARED and not isReader(findVote(names[1], vote))
  for _, name in ipairs(names) do putVote(name, vote, deadline) end
  for _, name in ipairs(downgrades and names or {}) do wake(names, name, nil, '', noHandOff) end
  if not standing then return 'f' end
end

-- Grants a free name to the vote that its first ticket offers, if planHandOff allows it.
local function handOff(name, ticket, token)
  local bucket = sub(ticket.body, ${offer.bucket})
  local planned = planHandOff(ticket.id, ticket.body, token, call('HGET', LEDGER, bucket))
  local vote = planned and parseVote(planned.vote)
  if not vote or obstacle({ name }, vote) then return false end
  pending[bucket] = planned.mark
  raiseTop(planned.mark)
  putVote(name, vote, after(planned.life))
  dropTicket({ name }, ticket.id .. EXCLUSIVE)
  name.handOff = planned
  return true
end

local NO_RANK = string.rep('9', ${#rank})

-- release: the vote may have to remain for some ms, and leave a tombstone. One ticket
-- may be dropped, and one stored.
function verbs.R(op, names)
  local vote, remain = parseVote(sub(op, ${release.vote})), sub(op, ${release.remain})
  if sub(op, ${release.drop.rank}) ~= NO_RANK then dropTicket(names, sub(op, ${release.drop})) end
  if granting then putTicket(names, sub(op, ${release.store})) end
  local stands, result = after(tonumber(remain)), nil
  for _, name in ipairs(names) do
    local node, tombstone = findVote(name, vote), find(name.tombstones, vote.id)
    if not node then
      result = 'a'
    elseif stands == NOW or tombstone and tombstone.body == REVOKED then
      removeVote(name, node)
    elseif stands < node.deadline then
      put(name.votes, node.id, stands, node.body)
    end
    if not admitted and stands == NOW then
      putTombstone(name, vote.id, vote.ttl, ENDED)
    elseif sub(op, ${release.tombstone}) == '1' then
      putTombstone(name, vote.id, vote.ttl, RELEASED)
    end
  end
  -- Several names may share a mark, which one token cannot pass twice.
  local function grantNext(name, ticket) return #names == 1 and handOff(name, ticket, sub(op, ${release.token})) end
  for _, name in ipairs(names) do
    if name.votes.changed or name.tickets.changed then
      wake(names, name, sub(op, ${release.store.rank}), vote.kind == PERMIT and name.votes.changed and vote.node or '', grantNext)
    end
  end
  return result
end

-- revoke: the tombstone goes even where the vote is
-- absent, or the holder would refill it there. It outlasts the holder's validity.
-- A swap leaves a tombstone, so the result tells that the hold may have a new vote.
function verbs.V(op, names)
  if heir then return 'u' end -- its holder renews elsewhere
  local vote, name = parseVote(sub(op, ${revocation.vote})), names[1]
  local node, last = findVote(name, vote), after(vote.ttl)
  local before = find(name.tombstones, vote.id)
  local replaced = not node and before and before.body ~= REVOKED
  if node and node.deadline > last then put(name.votes, node.id, last, node.body) end
  putTombstone(name, vote.id, 2 * vote.ttl, REVOKED)
  if replaced then return 'a' end
end
