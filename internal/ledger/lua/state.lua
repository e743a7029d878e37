-- The ledger's state, as a client reads it.

--include masters

-- The stamp is a field that says more about the present quarantine. This returns its four parts: the
-- basis of the limits, whether the server is a stranger (see QuarantineTerms in state.go), and the
-- marker and MaxTTL of the admitted ledger that it replaced, if any.
--
-- A promoted replica may have its old primary's stamp. Only the second part then still holds, so that
-- a failover does not spare a stranger its longer wait.
--
-- It is stored as five words: the start of its quarantine, and then those four. The second part is 2
-- for a stranger, and otherwise 0 or 1. A stamp that is absent, or has another start, reads as "set 0
-- - 0".
local function readStamp()
  local stamp = quarantine and call('HGET', LEDGER, STAMP)
  local current = stamp and sub(stamp, ${quarantine.start}) == sub(quarantine, ${quarantine.start})
  local basis, stranger, replaced, replacedMaxTTL = string.match(current and stamp or '0 set 0 - 0', '^%d+ (%a+) (%d) (%S+) (%d+)$')
  if own then return basis, stranger, replaced, replacedMaxTTL end
  return 'set', stranger, '-', '0'
end

-- Returns a text that changes whenever the ledger's standing does. A request that carries an older one
-- is refused. The server's identity is part of it, because the length of a quarantine depends on which
-- server it is.
local function version()
  return format('%s/%s/%s/%d/%s', identity, marker or '-', quarantine or '-', maxTTL, (readStamp()))
end

-- Returns the state as ParseState in state.go reads it. A second line has the notes, unless they are
-- just the one that the client sent.
local function describe()
  local state = not own and 'unstamped' or heir and 'retired' or quarantine and 'quarantined' or 'admitted'
  local reportedNotes = notes == ownNote and '' or notes or NO_NOTES
  return format('%s %d %d %d %d %d %d %s %s %s %s %s', state, math.max(0, start + length - now), length,
    maxTTL, ttlCap, tonumber(top), masters and otherList or -1, version(), readStamp()) .. '\n' .. reportedNotes
end

-- Stores the quarantine as start and length have it, with its stamp. A server that is out of
-- memory refuses HSET only as a script's first write, hence the HDEL.
local function writeQuarantine(basis, stranger, replaced, replacedMaxTTL)
  quarantine = format('%016d/%d', start, length)
  call('HDEL', LEDGER, STAMP)
  call('HSET', LEDGER, QUARANTINE, quarantine, STAMP, format('%016d %s %s %s %s', start, basis, stranger, replaced, replacedMaxTTL))
end
