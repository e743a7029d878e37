-- The script for upkeep: it looks at the ledger, sweeps it, and decides whether it may vote.

--include state
if not usual then reply[2] = describe() end

--include probe
--include inspect
--include sweep
--include notes
--include roll
--include standing

local key = 2
for at = FIRST_REQUEST, #ARGV do
  local op = ARGV[at]
  local letter, keys = sub(op, ${header.verb}), tonumber(sub(op, ${header.keys}))
  if bestEffort and standingVerbs[letter] then error('a best-effort client has no say in whether a ledger may vote') end
  local result = (verbs[letter] or standingVerbs[letter])(op, openNames(key, keys))
  if result then answer(at, result) end
  key = key + keys
end
return reply
