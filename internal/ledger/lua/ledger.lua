-- Reads the ledger's own fields, and works out whether they let it vote. Standing in state.go tells
-- how a ledger gets from one state to the next.
--
-- The marker, which names the server, is a field of the same key as the votes. So a server cannot lose
-- a vote without losing the marker, even if it evicts keys.
--
-- Later modules go by these variables:
--
--   own       the marker names this very server, so no vote was lost since it was written
--   admitted  the ledger is the server's own, and not in quarantine
--   heir      the marker of the server that has replaced this one, or false
--   top       no token mark in the ledger is above this
--   floor     every new token must be above this, whatever its name's mark is

--include batch

-- The marker is the server's run_id, or run_id:master_replid2. It is a dash if the quarantine was
-- restarted before this server had stamped the ledger. The quarantine is start/length by this server's
-- clock, and is absent once the ledger may vote. The field latest says when a vote was last written, to
-- within a second, and may be absent.
local MARKER, QUARANTINE, STAMP = 'quorate:v1:marker', 'quorate:v1:quarantine', 'quorate:v1:stamp'
local MAXTTL, TTLCAP = 'quorate:v1:maxttl', 'quorate:v1:ttlcap'
local TOP, FLOOR = 'quorate:v1:top', 'quorate:v1:floor'
local MASTERS, LATEST, HEIR = 'quorate:v1:masters', 'quorate:v1:latest', 'quorate:v1:heir'
local NOTES = 'quorate:v1:lists'

local OWN_FIELDS = 9 -- those of alsoRead follow
local fetched = call('HMGET', LEDGER, MARKER, QUARANTINE, MAXTTL, TTLCAP, TOP, FLOOR, MASTERS, LATEST, NOTES, unpack(alsoRead))
local marker, quarantine = fetched[1], fetched[2]
local maxTTL, ttlCap = tonumber(fetched[3] or 0), tonumber(fetched[4] or 0)
local top, floor = fetched[5] or ZERO, fetched[6] or ZERO
local masters, notes = fetched[7], fetched[9]
local latest = tonumber(fetched[8] or 0) -- no vote was written over a SECOND after this

-- To a best-effort client the ledger is always admitted, with that client's own settings.
-- So it writes nothing that says whether the ledger may vote for others.
local bestEffort = ARGV[1] == ''
if bestEffort then
  marker, quarantine = '', false
  maxTTL, ttlCap = tonumber(ARGV[2]), tonumber(ARGV[2])
end

-- Suppose that Alice holds on A and B, and B restarts from an older snapshot. If B voted at once, Bob
-- could win on B and C. So the marker must match the server's present identity.
--
-- An identity is the run id, and after a promotion also the replication history that ended then. A
-- backup, or a replica that attaches, changes neither. The server forgets the second part when it
-- frees its backlog, which loses no data. So a marker with more than the identity still matches.
local identity = ARGV[1]
local own = marker == identity or (marker and sub(marker, 1, #identity + 1) == identity .. ':')

local start, length = now, 0 -- of the quarantine
if own and quarantine then
  local stamped = tonumber(sub(quarantine, ${quarantine.start}))
  own = stamped <= now -- if the clock was set back behind its start, it is stamped anew
  if own then start, length = stamped, tonumber(sub(quarantine, ${quarantine.length})) end
end
local admitted = own and not quarantine

-- A retired ledger has left its votes to an heir, and is never admitted. It is stored as a quarantine,
-- with a field that names the heir. Its length is the time until every client knows the heir, after
-- which it may be stamped anew.
local heir = false
if own and quarantine then
  local began, named, wait = string.match(call('HGET', LEDGER, HEIR) or '', '^(%d+) (%S+) (%d+)$')
  if began == sub(quarantine, ${quarantine.start}) then heir, length = named, tonumber(wait) end
end
