-- The verbs that give, keep and take back votes. Each works on all of its names
-- or on none, and is safe to repeat. It returns nothing if done, or a result:
--
--   m<mark>   granted; the previous mark if that was not below the token, or 0;
--             then a space and the slots, if other permits are held
--   f         refilled: the vote was absent, and is there now
--   h<who>    held by who, or who is ahead; then a space and the slots, if any is free
--   b         buried: the vote was released or revoked
--   g         gone: the vote is not there
--   a         done, and the vote that was to be released or revoked had gone
--   u         the ledger may not vote
--   l<limit>, k<what>   the permit limit or the key does not fit

local verbs = {}
local RELEASED, REVOKED = 'released', 'revoked'

local function bury(name, id, ms, why)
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
      local refusal = conflict(name, vote.kind, vote.limit, vote.seat)
      if refusal then return refusal end
    end
    local stranger = strangerAt(name)
    if stranger then return stranger == 'lock' and 'hplain' or 'k' .. stranger end
  end
  return nil, standing
end

-- An acquire, a swap and a raise are: mark (16), ticket (47), a bucket (14) per
-- name, and the vote's line.
local function parseBid(op, names)
  return parseVote(sub(op, 68 + 14 * #names)), sub(op, 21, 67)
end

local function grant(op, names, vote, deadline)
  local mark, buckets, previous = sub(op, 5, 20), {}, floor
  for i = 1, #names do buckets[i] = sub(op, 54 + 14 * i, 67 + 14 * i) end
  for i, old in ipairs(call('HMGET', LEDGER, unpack(buckets))) do
    if old and old > previous then previous = old end
    if not old or old < mark then pending[buckets[i]] = mark end
    putVote(names[i], vote, deadline)
  end
  if mark > top then top, pending[TOP] = mark, mark end
  if previous >= sub(vote.line, 41, 56) then return 'm' .. previous end
end

function verbs.A(op, names) -- acquire
  local vote, ticket = parseBid(op, names)
  if not granting then return 'u' end
  local refusal, standing = obstacle(names, vote)
  local first, rank = names[1], sub(ticket, 1, 38)
  if refusal and vote.kind == PERMIT and #first.slots == vote.limit and not conflict(first, PERMIT, vote.limit)
    and not strangerAt(first) and string.find(first.slots, '0', 1, true) and not behind(names, first, vote, rank) then
    refusal = refusal .. ' ' .. first.slots
  end
  for _, name in ipairs(names) do
    if not refusal and not standing then refusal = behind(names, name, vote, rank) end
  end
  if not refusal then
    dropTicket(names, ticket)
    local result = grant(op, names, vote, after(vote.ttl))
    if vote.kind ~= PERMIT or first.votes.first == first.votes.last then return result end
    return (result or 'm0') .. ' ' .. first.slots
  end
  -- Whether a ticket for several names counts is read from the ledger alone, so
  -- it must not stand while another library's lock is in its way.
  if refusal == 'hplain' and #names > 1 then
    dropTicket(names, ticket)
  elseif byte(refusal) == 104 then
    putTicket(names, ticket)
  end
  return refusal
end

function verbs.S(op, names) -- swap: the ticket's place holds the id of the vote to replace
  local vote, ticket = parseBid(op, names)
  if not granting then return 'u' end
  local old = parseVote(sub(ticket, 1, 22) .. sub(vote.line, 23))
  local deadline = after(vote.ttl)
  if not findVote(names[1], vote) then
    local refusal, standing = obstacle(names, old)
    if refusal or not standing or find(names[1].tombstones, vote.id) then return 'g' end
    for _, name in ipairs(names) do
      local node = findVote(name, old)
      if node.deadline > deadline then deadline = node.deadline end
      removeVote(name, node)
      bury(name, old.id, old.ttl, RELEASED)
    end
  end
  return grant(op, names, vote, deadline)
end

function verbs.T(op, names) -- raise the token, only where the vote is still ours
  local vote = parseBid(op, names)
  if not granting then return 'u' end
  local refusal, standing = obstacle(names, vote)
  if refusal or not standing then return 'g' end
  grant(op, names, vote, NOW)
end

function verbs.N(op, names) -- renew: the least time to stand in ms (16), and the line
  local vote = parseVote(sub(op, 21))
  local refusal, standing = obstacle(names, vote)
  if refusal then return refusal end
  local deadline = after(math.max(vote.ttl, tonumber(sub(op, 5, 20))))
  for _, name in ipairs(names) do putVote(name, vote, deadline) end
  if not standing then return 'f' end
end

-- release: the line up to its TTL (40), then whether to leave a tombstone, how
-- many ms the vote must still stand, a ticket to drop and a ticket to store.
function verbs.R(op, names)
  local vote = parseVote(sub(op, 5, 44))
  local tombstone, remain, drop, keep = match(op, '^(%d) (%d+) (%S+) (%S+)$', 45)
  if drop ~= NONE then dropTicket(names, drop) end
  if keep ~= NONE and granting then putTicket(names, keep) end
  local stands, result = after(tonumber(remain)), nil
  for _, name in ipairs(names) do
    local node, grave = findVote(name, vote), find(name.tombstones, vote.id)
    if not node then
      result = 'a'
    elseif stands == NOW or grave and grave.body == REVOKED then
      removeVote(name, node)
    elseif stands < node.deadline then
      put(name.votes, node.id, stands, node.body)
    end
    if tombstone == '1' then bury(name, vote.id, vote.ttl, RELEASED) end
  end
  for _, name in ipairs(names) do
    if name.votes.changed or name.tickets.changed then
      wake(names, name, sub(keep, 1, 38), vote.kind == PERMIT and name.votes.changed and vote.seat or '')
    end
  end
  return result
end

-- revoke: the line up to its TTL. The tombstone goes even where the vote is
-- absent, or the holder would refill it there. It outlasts the holder's validity.
-- A swap leaves a tombstone, so the result tells that the hold may have a new vote.
function verbs.V(op, names)
  local vote, name = parseVote(sub(op, 5, 44)), names[1]
  local node, last = findVote(name, vote), after(vote.ttl)
  local before = find(name.tombstones, vote.id)
  local replaced = not node and before and before.body == RELEASED
  if node and node.deadline > last then put(name.votes, node.id, last, node.body) end
  bury(name, vote.id, 2 * vote.ttl, REVOKED)
  if replaced then return 'a' end
end
