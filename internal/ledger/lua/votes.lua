-- Which votes may stand together on a name. Exclusion on one server rests on this.

--include names

local RELEASED, REVOKED = 'released', 'revoked'
local ENDED = 'ended' -- released for good on a ledger that may yet inherit the vote

local function findVote(name, vote)
  local node = find(name.votes, vote.node)
  return node and sub(node.body, ${vote.id}) == vote.id and node or nil
end

-- A vote that is no permit has its stage in place of a seat. A renewal may arrive after a later one.
-- If it put the stage back, a finished job would seem to be running for as long as its record stands.
local function hasLaterStage(node, vote) return sub(node.body, ${vote.seat}) > sub(vote.text, ${vote.seat}) end

-- No vote's deadline is shortened by this.
local function putVote(name, vote, deadline)
  local old = findVote(name, vote)
  local text = old and isReader(old) and vote.kind ~= SHARED and old.body or vote.text -- a straggler undoes no downgrade
  if old and hasLaterStage(old, vote) then text = old.body end
  put(name.votes, vote.node, old and old.deadline > deadline and old.deadline or deadline, text)
  setSeat(name, vote.text, '1')
  noteVote()
  if setBack and deadline > after(vote.ttl) then write(keptField(vote.id), deadline) end
end

local function removeVote(name, node)
  remove(name.votes, node)
  setSeat(name, node.body, '0')
end

local function putTombstone(name, id, ms, why)
  local old = find(name.tombstones, id)
  if not (old and old.body == REVOKED) then put(name.tombstones, id, after(ms), why) end
end

-- The one conflict test. Returns the result that refuses a hold of this kind
-- beside the name's votes, or nil. A permit must also find its seat free.
local function conflict(name, kind, seat)
  local other = find(name.votes, name.votes.last)
  if not other then return nil end
  local standing = sub(other.body, ${vote.kind})
  if kind == EXCLUSIVE or kind ~= standing then
    return ${result.held} .. (standing == EXCLUSIVE and other.id or standing)
  end
  if kind ~= PERMIT then return nil end
  other = seat and find(name.votes, seat)
  if not other then return nil end
  setSeat(name, other.body, '1') -- the released script clears the seats if their number is not its own
  return ${result.held} .. sub(other.body, ${vote.id})
end

-- As conflict, for a vote that is to be stored. No other kind may follow expired readers: if
-- the clock were set back they would stand again beside it, and the released script could not
-- tell. Each request removes some, so asking again gets past them.
local function refuseVote(name, vote)
  local refusal, first = conflict(name, vote.kind, vote.node), nodeAt(name.votes, name.votes.first)
  return refusal or first and isReader(first) and vote.kind ~= SHARED and ${result.held} .. ${ExpiredReaders} or nil
end

local function freeSeats(name, limit)
  if not find(name.votes, name.votes.last) then return limit end
  local _, free = string.gsub(seatsOf(name, limit), '0', '0')
  return free
end

-- Returns the result that keeps a vote off these names, whether it is new or a refill, or nil.
-- Also returns whether the vote already stands on them all, and the name that refuses it.
local function obstacle(names, vote)
  local standing = true
  for _, name in ipairs(names) do
    if find(name.tombstones, vote.id) then return ${result.tombstoned} end
    if not findVote(name, vote) then
      standing = false
      local refusal = refuseVote(name, vote)
      if refusal then return refusal, false, name end
    end
  end
  -- This costs a call for each name, and so comes last.
  for _, name in ipairs(names) do
    local foreign = foreignKey(name)
    if foreign then return foreign == 'lock' and ${result.held} .. ${ForeignLock} or ${result.noLock} .. foreign, false, name end
  end
  return nil, standing
end
