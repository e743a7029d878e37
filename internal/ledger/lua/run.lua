-- Runs, in order, the requests that took no shortcut.

for _, item in ipairs(rest) do
  local op, names = ARGV[item.at], {}
  local verb = string.upper(sub(op, ${header.verb}))
  for i = 1, item.keys do names[i] = openName(KEYS[item.firstKey + i - 1]) end
  local result = (verbs[verb] or standing[verb])(op, names)
  if not readOnly[verb] then
    for _, name in ipairs(names) do saveName(name) end
    flush()
    if names[1] and names[1].handOff then redis.pcall('PUBLISH', unpack(names[1].handOff)) end
  end
  if result then
    reply[#reply + 1] = item.at - FIRST_OP
    reply[#reply + 1] = result
  end
end
return reply
