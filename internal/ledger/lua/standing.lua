-- The verbs that change whether the ledger may vote, and within which limits. Standing in state.go
-- tells the story.
--
-- A client decides on such a step from what it has read, and its request may be delayed. Suppose that
-- the request which ends one quarantine arrives after the server has lost its data again. It would end
-- the second quarantine too early. So such a request carries the version of the ledger that was seen,
-- and its result is "gone" if that has changed.

--include state
--include votes

-- These are apart from the other verbs, because upkeep.lua refuses them to a best-effort client.
local standingVerbs = {}

-- Until when one client has the copying of the old primary's votes to itself.
local COPYING = OWN .. 'copying'

local function writeLimits(max, cap, basis, stranger, replaced, replacedMaxTTL)
  maxTTL, ttlCap = tonumber(max), tonumber(cap)
  call('HSET', LEDGER, MAXTTL, max, TTLCAP, cap)
  if not admitted then writeQuarantine(basis, stranger, replaced, replacedMaxTTL) end
end

-- Writes this server's marker and starts a quarantine, or amends the one that runs. An amended
-- quarantine keeps its start, and is never shortened, since another client may know of longer leases.
standingVerbs[${verb.stamp}] = function(op)
  local expected, wanted, max, cap, basis, stranger, ruledOut = match(op, '^(%S+) (%d+) (%d+) (%d+) (%a+) (%d) (%d)$', ${request.arguments})
  if admitted or version() ~= expected then return ${result.gone} end
  local oldBasis, _, replaced, replacedMaxTTL = readStamp()
  -- There are three special cases. A retired ledger waits in full from now, because its heir may have
  -- voted until now. Another server's admitted ledger, as on a promoted replica, has its marker
  -- remembered for a proof. And if the cap on validity is lowered, the old cap is waited out.
  if heir then
    heir, start, length = false, now, 0
  elseif marker and not quarantine then
    replaced, replacedMaxTTL = marker, format('%d', maxTTL)
  elseif own and oldBasis ~= 'guessed' and tonumber(cap) < ttlCap then
    length = math.max(length, now - start + ttlCap * 1000) -- a reclaim may rest on the old cap
  end
  if not own or otherList > 0 then call('HSET', LEDGER, MASTERS, ownSize) end
  if not notes or ruledOut == '1' then
    notes = ownNote
    call('HSET', LEDGER, NOTES, notes)
  end
  length = math.max(length, tonumber(wanted))
  own, marker = true, identity
  call('HSET', LEDGER, MARKER, marker)
  writeLimits(max, cap, basis, stranger, replaced, replacedMaxTTL)
end

-- Ends a quarantine whose time is over, or that a proof has made needless. The ledger may have
-- forgotten Alice's token, and would then let Bob have a lower one. So the client supplies a floor,
-- which every later token must be above.
standingVerbs[${verb.admit}] = function(op)
  local expected, least, proven = match(op, '^(%S+) (%d+) (%d)$', ${request.arguments})
  if not own or not quarantine or heir or otherList > 0 or version() ~= expected then return ${result.gone} end
  if start + length > now and proven == '0' then return ${result.gone} end
  if least > top then top = least end
  floor, quarantine, admitted = top, false, true
  call('HSET', LEDGER, TOP, top, FLOOR, floor)
  call('HDEL', LEDGER, QUARANTINE, STAMP, HEIR, COPYING)
end

-- Takes off the extra wait of an unfamiliar server, once an operator has declared that no other server
-- was ever behind its host name.
standingVerbs[${verb.shorten}] = function(op)
  local expected, by = match(op, '^(%S+) (%d+)$', ${request.arguments})
  local basis, stranger, replaced, replacedMaxTTL = readStamp()
  if not own or version() ~= expected or stranger ~= '${StrangerFlag}' then return ${result.gone} end
  length = length - tonumber(by)
  writeQuarantine(basis, 0, replaced, replacedMaxTTL)
end

-- Sets MaxTTL and the cap on validity.
standingVerbs[${verb.limits}] = function(op)
  local max, cap = match(op, '^(%d+) (%d+)$', ${request.arguments})
  if not own or heir then return ${result.gone} end
  local _, stranger, replaced, replacedMaxTTL = readStamp()
  writeLimits(max, cap, 'set', stranger, replaced, replacedMaxTTL)
end

-- Stops an old primary's ledger from voting, and names the new primary as its heir. Clients that know
-- of no heirs see a quarantine. It answers with the ledger's state.
--
-- There is only ever one heir. If two replicas were promoted in turn and both were given this ledger's
-- votes, the second would lack those that the first has granted since.
--
-- The field heir has the start of the quarantine, the heir's marker, and for how long the ledger may
-- not be stamped. Beside a quarantine with another start it means nothing.
standingVerbs[${verb.retire}] = function(op)
  local named, wait, stored = match(op, '^(%S+) (%d+) (%d+)$', ${request.arguments})
  if admitted and otherList == 0 then
    admitted, granting, heir, quarantine = false, false, named, NOW .. '/' .. stored
    call('HSET', LEDGER, QUARANTINE, quarantine, HEIR, NOW .. ' ' .. named .. ' ' .. wait)
  end
  if heir ~= named then return ${result.gone} end
  return ${result.answer} .. describe()
end

-- Lets one client at a time copy the old primary's votes. Several would be safe, but a hundred would
-- overload both servers. The right lasts for a second, because its client may die.
standingVerbs[${verb.copy}] = function()
  if (call('HGET', LEDGER, COPYING) or ZERO) > NOW then return ${result.held} .. 'copying' end
  if quarantine then call('HSET', LEDGER, COPYING, after(1000)) end
end

-- Copies one of the old primary's votes to this ledger, its heir. A time to stand of zero removes a
-- vote that the old primary no longer has. A vote that was released here is not brought back.
local function inherit(op, name)
  local expected, text = match(op, '^(%S+) (.*)$', ${bequest.rest})
  if version() ~= expected then return ${result.gone} end
  local vote, stand = parseVote(text), tonumber(sub(op, ${bequest.stand}))
  local node, tombstone = findVote(name, vote), find(name.tombstones, vote.id)
  if stand == 0 and node then removeVote(name, node) end
  if stand == 0 or tombstone and tombstone.body == ENDED then return end
  local refusal = not node and refuseVote(name, vote)
  if refusal then return refusal end
  putVote(name, vote, after(stand))
  if sub(op, ${bequest.revoked}) == '1' then putTombstone(name, vote.id, 2 * vote.ttl, REVOKED) end
end

standingVerbs[${verb.inherit}] = function(op, names)
  local result = inherit(op, names[1])
  saveNames(names)
  return result
end
