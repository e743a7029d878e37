-- The verbs that decide whether the ledger may vote, and within which limits. Their result is
-- "gone" if it is no longer as it was seen.

--include state
--include votes

local standing = {}

local COPYING = OWN .. 'copying'

local function writeLimits(max, cap, basis, stranger, replaced, replacedMaxTTL)
  maxTTL, ttlCap = tonumber(max), tonumber(cap)
  call('HSET', LEDGER, MAXTTL, max, TTLCAP, cap)
  if not admitted then writeQuarantine(basis, stranger, replaced, replacedMaxTTL) end
end

-- Starts a quarantine, or amends the one that runs, unless someone else has since.
-- An amended one keeps its start, and is never shortened.
standing[${verb.stamp}] = function(op)
  local expected, wanted, max, cap, basis, stranger, ruledOut = match(op, '^(%S+) (%d+) (%d+) (%d+) (%a+) (%d) (%d)$', ${request.arguments})
  if admitted or version() ~= expected then return ${result.gone} end
  local oldBasis, _, replaced, replacedMaxTTL = readStamp()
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

-- Ends the quarantine that was timed, or that a proof has made needless, with
-- tokens above all before.
standing[${verb.admit}] = function(op)
  local expected, least, proven = match(op, '^(%S+) (%d+) (%d)$', ${request.arguments})
  if not own or not quarantine or heir or otherList > 0 or version() ~= expected then return ${result.gone} end
  if start + length > now and proven == '0' then return ${result.gone} end
  if least > top then top = least end
  floor, quarantine, admitted = top, false, true
  call('HSET', LEDGER, TOP, top, FLOOR, floor)
  call('HDEL', LEDGER, QUARANTINE, STAMP, HEIR, COPYING)
end

-- An operator has said that the server is no stranger to its host name.
standing[${verb.shorten}] = function(op)
  local expected, by = match(op, '^(%S+) (%d+)$', ${request.arguments})
  local basis, stranger, replaced, replacedMaxTTL = readStamp()
  if not own or version() ~= expected or stranger ~= '${StrangerFlag}' then return ${result.gone} end
  length = length - tonumber(by)
  writeQuarantine(basis, 0, replaced, replacedMaxTTL)
end

-- Sets MaxTTL and the cap on validity.
standing[${verb.limits}] = function(op)
  local max, cap = match(op, '^(%d+) (%d+)$', ${request.arguments})
  if not own or heir then return ${result.gone} end
  local _, stranger, replaced, replacedMaxTTL = readStamp()
  writeLimits(max, cap, 'set', stranger, replaced, replacedMaxTTL)
end

-- An admitted ledger gives no more votes, and names one heir. Clients that do
-- not know of heirs see a quarantine. It answers with the ledger's state.
standing[${verb.retire}] = function(op)
  local named, wait, stored = match(op, '^(%S+) (%d+) (%d+)$', ${request.arguments})
  if admitted and otherList == 0 then
    admitted, granting, heir, quarantine = false, false, named, NOW .. '/' .. stored
    call('HSET', LEDGER, QUARANTINE, quarantine, HEIR, NOW .. ' ' .. named .. ' ' .. wait)
  end
  if heir ~= named then return ${result.gone} end
  return ${result.answer} .. describe()
end

-- Lets one client at a time copy a predecessor's votes. Several would be safe, but a
-- hundred overload both servers. The claim runs out, as its client may die.
standing[${verb.copy}] = function()
  if (call('HGET', LEDGER, COPYING) or ZERO) > NOW then return ${result.held} .. 'copying' end
  if quarantine then call('HSET', LEDGER, COPYING, after(1000)) end
end

-- Puts a predecessor's vote on the quarantined ledger that was seen, or with no
-- time to stand, removes one that the predecessor no longer has.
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

standing[${verb.inherit}] = function(op, names)
  local result = inherit(op, names[1])
  saveNames(names)
  return result
end
