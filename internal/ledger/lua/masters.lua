-- What the ledger records of its clients' lists of masters. The clients judge the notes, by the
-- rules in internal/safety/lists.go. The script only reports them with every reply, unless the
-- ledger has just the note that the client sent.

--include ledger

local NO_NOTES = '-'
local ownNote = ARGV[3]
local ownSize = string.match(ownNote, '^%d+')

-- A best-effort client neither reads nor writes any of this.
if bestEffort then masters, notes = ownSize, ownNote end

local otherList = 0 -- the size that rules this client's out

-- A ledger that has this client's size and a note has nothing to record.
if own and (masters ~= ownSize or not notes) then
  local function batchHas(verbs)
    for i = FIRST_REQUEST, #ARGV do
      if string.find(verbs, sub(ARGV[i], ${header.verb}), 1, true) then return true end
    end
    return false
  end

  -- Older clients know no notes, and go by sizes: majorities of two lists can be sure to meet only
  -- if those differ by one at most. The ledger has the last client's size, and while the list is
  -- being changed also the other size, with the time until which a lease may rest on it.
  local size = tonumber(ownSize)
  local last, other, ends = string.match(masters or ownSize, '^(%d+) ?(%d*) ?(%d*)$')
  local changing = other ~= '' and tonumber(ends) > now
  local record = changing and masters or last
  if math.abs(last - size) > 1 then
    otherList = tonumber(last)
  elseif changing and math.abs(other - size) > 1 then
    otherList = tonumber(other)
  elseif last ~= ownSize then
    record = format('%d %s %016d', size, last, now + maxTTL * 1000)
  end
  -- A look changes nothing, and a sweep does not speak for a ledger that has no size yet.
  if otherList == 0 and record ~= masters and batchHas(${VotingVerbs} .. ${verb.notes} .. (masters and ${verb.sweep} or '')) then
    redis.pcall('HSET', LEDGER, MASTERS, record) -- a server that is out of memory still renews
    masters = record
  end

  -- The first vote leaves the first note, so that even a client which exits at once is on record.
  if admitted and not notes and otherList == 0 and batchHas(${VotingVerbs}) then
    local written = redis.pcall('HSET', LEDGER, NOTES, ownNote)
    notes = type(written) == 'number' and ownNote
  end
end

-- A client whose MaxTTL is too low keeps its leases, and gets no new one.
local clientMaxTTL = tonumber(ARGV[2])
local granting = admitted and otherList == 0 and clientMaxTTL >= maxTTL

-- The usual ledger needs no describing, and so none of the functions for that.
local usual = granting and masters and notes == ownNote and ttlCap == clientMaxTTL
