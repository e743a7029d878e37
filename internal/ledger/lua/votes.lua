-- Which votes may stand together on a name. Exclusion on one server rests on this.

--include names

local RELEASED, REVOKED = 'released', 'revoked'
local ENDED = 'ended' -- released during a quarantine, so that no proof copies the vote back

local function findVote(name, vote)
  local node = find(name.votes, vote.node)
  return node and sub(node.body, ${vote.id}) == vote.id and node or nil
end

-- A vote that is no permit has its stage in place of a seat. A renewal may arrive after a later one.
-- If it put the stage back, a finished job would seem to be running for as long as its record stands.
local function hasLaterStage(node, vote) return sub(node.body, ${vote.seat}) > sub(vote.text, ${vote.seat}) end

-- Stores a vote, or updates it. Requests can arrive out of order, so a late one must undo nothing: the
-- deadline is never shortened, since a lease may rest on it, and the vote keeps a downgrade or a later
-- stage.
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

-- A revocation's tombstone is never replaced, or a release could shorten it or hide the revocation.
local function putTombstone(name, id, ms, why)
  local old = find(name.tombstones, id)
  if not (old and old.body == REVOKED) then put(name.tombstones, id, after(ms), why) end
end

-- The only test of whether holds exclude each other. Returns the result that refuses a hold of this
-- kind beside the name's votes, or nil. All live votes on a name are of one kind, so one tells.
--
-- A permit asks for one numbered seat, and must win that same seat on a majority. Counting permits on
-- each master would not do: with two permits and three masters, three holders would fit, each on
-- another pair of masters.
local function conflict(name, kind, seat)
  local other = find(name.votes, name.votes.last)
  if not other then return nil end
  local heldAs = sub(other.body, ${vote.kind})
  if kind == EXCLUSIVE or kind ~= heldAs then
    return ${result.held} .. (heldAs == EXCLUSIVE and other.id or heldAs)
  end
  if kind ~= PERMIT then return nil end
  other = seat and find(name.votes, seat)
  if not other then return nil end
  -- An older client's script clears the seats if their number is not its own, so this marks it again.
  setSeat(name, other.body, '1')
  return ${result.held} .. sub(other.body, ${vote.id})
end

-- As conflict, for a vote that is about to be stored. Expired readers may still be in the list. If a
-- writer or permit were stored behind them and the clock were then set back, they would stand again
-- beside it, and an older client could resume one. So such a vote is refused until they are gone. Each
-- request removes some, so asking again gets past them.
local function refuseVote(name, vote)
  local refusal, first = conflict(name, vote.kind, vote.node), nodeAt(name.votes, name.votes.first)
  return refusal or first and isReader(first) and vote.kind ~= SHARED and ${result.held} .. ${ExpiredReaders} or nil
end

local function freeSeats(name, limit)
  if not find(name.votes, name.votes.last) then return limit end
  local _, free = string.gsub(seatsOf(name, limit), '0', '0')
  return free
end

-- Returns the result that keeps a vote off these names, or nil. That is a tombstone, a conflicting
-- vote or a foreign key, but never a ticket. The second value says whether the vote is present on all
-- the names already, and the third is the name that refuses it.
local function obstacle(names, vote)
  local present = true
  for _, name in ipairs(names) do
    if find(name.tombstones, vote.id) then return ${result.tombstoned} end
    if not findVote(name, vote) then
      present = false
      local refusal = refuseVote(name, vote)
      if refusal then return refusal, false, name end
    end
  end
  -- This costs a call for each name, and so comes last.
  for _, name in ipairs(names) do
    local foreign = foreignKey(name)
    if foreign then return foreign == 'lock' and ${result.held} .. ${ForeignLock} or ${result.noLock} .. foreign, false, name end
  end
  return nil, present
end
