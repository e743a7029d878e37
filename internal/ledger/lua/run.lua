-- Runs, in order, the requests that took no shortcut.

local VERB_OF = { g = 'A', d = 'R' } -- any other shortcut has its verb's letter

local function save(names)
  for _, name in ipairs(names) do saveName(name) end
  flush()
end

local function withHolder(result, names)
  if not result or not string.find(result, '^[hH]') then return result end
  for _, name in ipairs(names) do
    local node = find(name.votes, name.votes.last)
    if node then return result .. aboutHolder(node.deadline, node.body) end
  end
  return result
end

local function refuseWide(op, item)
  local names = {}
  local refusal = wide.refuse(op, names, { unpack(KEYS, item.firstKey, item.firstKey + item.keys - 1) })
  save(names)
  return withHolder(refusal, names)
end

local function runVerb(verb, op, item)
  local names = {}
  for i = 1, item.keys do names[i] = openName(KEYS[item.firstKey + i - 1]) end
  local result = (verbs[verb] or standing[verb] or roll[verb])(op, names)
  if not readOnly[verb] then
    save(names)
    if names[1] and names[1].handOff then redis.pcall('PUBLISH', names[1].handOff.channel, names[1].handOff.message) end
  end
  return verb == 'A' and withHolder(result, names) or result
end

for _, item in ipairs(rest) do
  local op = ARGV[item.at]
  local letter = sub(op, ${header.verb})
  local verb = VERB_OF[letter] or string.upper(letter)
  local result = verb == 'A' and item.keys > WIDE and granting and refuseWide(op, item) or runVerb(verb, op, item)
  if result then
    reply[#reply + 1] = item.at - FIRST_OP
    reply[#reply + 1] = result
  end
end
return reply
