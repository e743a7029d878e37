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

  -- Suppose that Alice lists only A, and holds there. Bob lists A, B and C, and wins on B and C. Notes
  -- would show Bob the other list, but older clients leave none. So the ledger also records the size
  -- of the last client's list, and refuses a client whose size differs from it by two or more. While a
  -- list is being changed it keeps the other size too, until no lease can rest on that one.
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
  -- A client that only inspects must not change the size, since it may have been given a wrong list. A
  -- sweep may update a size, but does not store the first one.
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

-- A client whose MaxTTL is below the stored one gets no new lease, though it keeps those it has. If it
-- ran unnoticed and came first after a loss of data, it would start too short a quarantine.
local clientMaxTTL = tonumber(ARGV[2])
local granting = admitted and otherList == 0 and clientMaxTTL >= maxTTL

-- Nearly always the ledger is just as the client expects. The reply then says nothing of its state,
-- and the script can return before it has made the functions that describe it.
local usual = granting and masters and notes == ownNote and ttlCap == clientMaxTTL
