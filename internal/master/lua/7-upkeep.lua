-- The verbs that look at the ledger or look after it. Their answers begin with '='.

local readOnly = { I = true, L = true, D = true }

local function sized(text) return format('%04d', #text) .. text end

function verbs.I(_, names) -- inspect: waiters, another's key and its ms left, then each vote
  local name, waiters = names[1], 0
  local ticket = live(name.tickets, name.tickets.first)
  while ticket do waiters, ticket = waiters + 1, live(name.tickets, ticket.next) end
  local stranger = strangerAt(name)
  local out = { '=', sized(format('%d %s %d', waiters, stranger or NONE, stranger and call('PTTL', name.key) or 0)) }
  local node = find(name.votes, name.votes.first)
  while node do
    local grave = find(name.tombstones, sub(node.body, 1, 22))
    local revoked = grave and grave.body == REVOKED and '1' or '0'
    out[#out + 1] = sized(format('%016d', tonumber(node.deadline) - now) .. revoked .. node.body)
    node = find(name.votes, node.next)
  end
  return table.concat(out)
end

local function scan(op, count, visit)
  local page = call('HSCAN', LEDGER, sub(op, 5), 'COUNT', count)
  for i = 1, #page[2], 2 do visit(page[2][i], page[2][i + 1]) end
  return page[1]
end

function verbs.L(op) -- list: the next cursor, then one page of the keys on record
  local out = {}
  local cursor = scan(op, 1000, function(field)
    if sub(field, 1, #OWN) ~= OWN then out[#out + 1] = sized(field) end
  end)
  return '=' .. sized(cursor) .. table.concat(out)
end

function verbs.W(op) -- sweep one page: the next cursor, and how many fields went
  local cursor = scan(op, 128, function(field, value)
    local named = sub(field, 1, #OWN) ~= OWN
    if named and byte(value) == 42 then
      local name = openName(field)
      live(name.tickets, name.tickets.first)
      name.votes.changed = false -- the plain key expires by itself, and is not among KEYS
      saveName(name)
    elseif (named or sub(field, 1, #OWN + 6) == groupField('')) and sub(value, 1, 16) <= NOW then
      pending[field] = false
    end
  end)
  local swept = 0
  for _, value in pairs(pending) do swept = swept + (value and 0 or 1) end
  return '=' .. cursor .. ' ' .. swept
end

function verbs.Q(op) -- stamp: start a quarantine, unless someone else has since
  local expected, length, max, cap = match(op, '^(%S+) (%d+) (%d+) (%d+)$', 5)
  local tooShort = quarantine and tonumber(max) > maxTTL
  if own and not tooShort or seal() ~= expected then return 'g' end
  marker, quarantine = identity, NOW .. '/' .. length
  call('HSET', LEDGER, MARKER, marker, QUARANTINE, quarantine, MAXTTL, max, TTLCAP, cap)
end

function verbs.E(op) -- admit: end the quarantine that was timed, with tokens above all before
  local expected, least = match(op, '^(%S+) (%d+)$', 5)
  if not own or not quarantine or seal() ~= expected or left > 0 then return 'g' end
  if least > top then top = least end
  floor, quarantine = top, false
  call('HSET', LEDGER, TOP, top, FLOOR, floor)
  call('HDEL', LEDGER, QUARANTINE)
end

function verbs.M(op) -- set MaxTTL and the cap on TTLs
  local max, cap = match(op, '^(%d+) (%d+)$', 5)
  if not marker then return 'g' end
  call('HSET', LEDGER, MAXTTL, max, TTLCAP, cap)
end

function verbs.D() -- diagnose: the commands that the ACL denies, where the server can tell
  local denied, key = {}, LEDGER
  for _, command in ipairs({
    { 'GET', key }, { 'MGET', key }, { 'SET', key, '' }, { 'DEL', key }, { 'PEXPIRE', key, '1' }, { 'PTTL', key },
    { 'HGET', key, '' }, { 'HSET', key, '', '' }, { 'HDEL', key, '' }, { 'HSCAN', key, '0' },
    { 'PUBLISH', WAKE .. '0', '' }, { 'SUBSCRIBE', WAKE .. '0' },
  }) do
    local known, allowed = pcall(function() return redis.acl_check_cmd(unpack(command)) end)
    if known and not allowed then denied[#denied + 1] = command[1] end
  end
  return '=' .. table.concat(denied, ' ')
end
