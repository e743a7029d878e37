-- The script for locking: it gives, renews and takes back votes, and keeps the queues.
--
-- Redis runs a script from the top at every call, and makes each function anew. So the
-- shortcuts for the usual requests come first, and the script returns as soon as none is left.

--include shortcut_single
if usual and not rest[1] then return reply end

--include shortcut_queue
if usual and not rest[1] then return reply end

--include shortcut_together
if usual and not rest[1] then return reply end

--include state
if not usual then reply[2] = describe() end

--include verbs
for _, request in ipairs(rest) do
  local op, names = ARGV[request.at], openNames(request.firstKey, request.keys)
  local result = verbs[sub(op, ${header.verb})](op, names)
  saveNames(names)
  if names[1].handOff then publishHandOff(names[1].handOff) end
  if result then answer(request.at, result) end
end
return reply
