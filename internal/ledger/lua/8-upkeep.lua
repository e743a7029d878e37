-- The verbs that look at the ledger or sweep it. Their answers begin with '='.

local readOnly = { I = true, L = true, O = true, P = true }

atFirstUse(verbs, function()
  local LIST_OF = { vote = 'votes', ticket = 'tickets', tombstone = 'tombstones' }

  local function begins(text, prefix) return sub(text, 1, #prefix) == prefix end

  local function scan(op, count, visit)
    local page = call('HSCAN', LEDGER, sub(op, ${request.arguments}), 'COUNT', count)
    for i = 1, #page[2], 2 do visit(page[2][i], page[2][i + 1]) end
    return page[1]
  end

  function verbs.O(_, names) -- announce; an ACL may deny the channel
    redis.pcall('PUBLISH', WAKE .. 'watchers', names[1].key)
  end

  function verbs.L(op) -- list: the next cursor, then one page of the keys on record
    local out = {}
    local cursor = scan(op, 1000, function(field)
      if not begins(field, OWN) then out[#out + 1] = sized(field) end
    end)
    return '=' .. sized(cursor) .. table.concat(out)
  end

  -- Returns the list, the id and the key in a node's field, or nil for any other field.
  local function parseNodeField(field)
    local list, id, key = match(field, '^(entry:%a):([^:]+):(.*)$', #OWN + 1)
    if not list then list, id, key = match(field, '^(%a+):([^:]+):(.*)$', #OWN + 1) end
    if LIST_OF[list] or list and begins(list, 'entry:') then return list, id, key end
  end

  -- A page of Inspect has about this many nodes, and so have all of one script together.
  local PAGE = 512
  local inspected, WALK = 0, 'w'

  -- Returns a name's live votes and how many wait for it, or nil if that is over a page.
  local function walk(name)
    local votes, waiters, limit = {}, 0, inspected + PAGE
    local node = find(name.votes, name.votes.last)
    while node and inspected < limit do
      inspected, votes[#votes + 1] = inspected + 1, node
      node = find(name.votes, node.prev)
    end
    local ticket = nodeAt(name.tickets, name.tickets.first)
    while ticket and inspected < limit do
      inspected = inspected + 1
      if not expired(name.tickets, ticket) then waiters = waiters + 1 end
      ticket = nodeAt(name.tickets, ticket.next)
    end
    if not node and not ticket then return votes, waiters end
  end

  -- As walk, for one page of the ledger; also returns the next cursor. Renewals reorder a
  -- list, but a node keeps its field, and HSCAN finds each field that is there at all of its
  -- calls. A vote has none only while it is alone, and then each page has it.
  local function scanName(op, name)
    local votes, waiters = { name.votes.first == name.votes.last and find(name.votes, name.votes.last) or nil }, 0
    local ending = ':' .. name.key
    local cursor = scan(op, PAGE, function(field, value)
      if sub(field, -#ending) ~= ending or not begins(field, OWN) then return end
      local list, _, key = parseNodeField(field)
      if key ~= name.key or sub(value, ${record.deadline}) <= NOW then return end
      if list == 'ticket' then waiters = waiters + 1 end
      if list == 'vote' then votes[#votes + 1] = { deadline = sub(value, ${record.deadline}), body = match(value, '^%d+ %S+ %S+ (.*)$') } end
    end)
    inspected = inspected + PAGE
    return votes, waiters, cursor ~= '0' and cursor or NONE
  end

  -- Returns votes, the number of waiters, and the argument for the next page.
  local function readPage(op, name)
    local wanted = sub(op, ${request.arguments})
    if inspected >= PAGE then return {}, 0, wanted end
    if wanted ~= WALK then return scanName(op, name) end
    local votes, waiters = walk(name)
    if votes then return votes, waiters, NONE end
    return {}, 0, '0'
  end

  function verbs.I(op, names) -- inspect: waiters, another's key, its ms left and the next page, then each vote
    local name = names[1]
    local votes, waiters, following = readPage(op, name)
    local foreign = foreignKey(name)
    local out = { '=', sized(format('%d %s %d %s', waiters, foreign or NONE, foreign and call('PTTL', name.key) or 0, following)) }
    for i = #votes, 1, -1 do
      local node = votes[i]
      local tombstone = find(name.tombstones, sub(node.body, ${vote.id}))
      local revoked = tombstone and tombstone.body == REVOKED and '1' or '0'
      out[#out + 1] = sized(format('%016d', tonumber(node.deadline) - now) .. revoked .. node.body)
    end
    return table.concat(out)
  end

  -- sweep one page: the next cursor, then an empty item for each field that went. Each expired
  -- node that it meets goes, so one pass clears a list of any length.
  function verbs.W(op)
    local names, opened = {}, {}
    local function nameOf(key)
      names[key] = names[key] or openName(key)
      return names[key]
    end
    local function indexOf(which, key)
      opened[which .. key] = opened[which .. key] or indexes.open(key, which)
      return opened[which .. key]
    end
    local function sweepNode(field)
      local letter, id, key = parseNodeField(field)
      local list = letter and (LIST_OF[letter] and nameOf(key)[LIST_OF[letter]] or indexOf(sub(letter, -1), key))
      local node = list and nodeAt(list, id)
      if node and node.deadline <= NOW then expire(list, node) end
    end

    local cursor = scan(op, 128, function(field, value)
      local named = not begins(field, OWN)
      local expires = named or begins(field, GROUP) or begins(field, keptField(''))
      if named and (byte(value) == LISTS or setBack) then
        local tickets = nameOf(field).tickets
        live(tickets, tickets.first)
      elseif begins(field, POSTS) then
        posts.sweep(field, value)
      elseif sub(value, ${record.deadline}) <= NOW then
        if expires then pending[field] = false else sweepNode(field) end
      end
    end)
    for _, index in pairs(opened) do indexes.save(index) end
    for _, name in pairs(names) do
      live(name.votes, name.votes.first) -- a last one would move to a field that the pass may have left behind
      name.votes.changed = false -- the plain key expires by itself, and is not among KEYS
      saveName(name)
    end
    local swept = 0
    for _, value in pairs(pending) do swept = swept + (value and 0 or 1) end
    return '=' .. sized(cursor) .. string.rep(sized(''), swept)
  end

  -- Returns the commands that the ACL denies, where the server can tell, and why it
  -- refuses writes. The write changes nothing, as its condition is false.
  local function tryWriting()
    local denied, key = {}, LEDGER
    for _, command in ipairs({
      { 'GET', key }, { 'MGET', key }, { 'SET', key, '' }, { 'DEL', key }, { 'PEXPIRE', key, '1' }, { 'PTTL', key },
      { 'HGET', key, '' }, { 'HSET', key, '', '' }, { 'HDEL', key, '' }, { 'HSCAN', key, '0' },
      { 'PUBLISH', WAKE .. '0', '' }, { 'SUBSCRIBE', WAKE .. '0' },
    }) do
      local known, allowed = pcall(redis.acl_check_cmd, unpack(command))
      if known and not allowed then denied[#denied + 1] = command[1] end
    end
    local LASTING, ABSENT = -1, -2
    local left = redis.pcall('PTTL', LEDGER)
    local condition = left == LASTING and 'NX' or left == ABSENT and 'XX'
    local write = condition and redis.pcall('SET', LEDGER, '', condition)
    local refusal = type(write) == 'table' and write.err or ''
    -- A best-effort client makes no look-up. It leaves a demoted server only if a script fails there.
    if bestEffort and string.find(refusal, 'READONLY', 1, true) then call('SET', LEDGER, '', condition) end
    return table.concat(denied, ' '), refusal
  end

  function verbs.P() -- probe: the ledger's state, the denied commands, any refusal of writes, the notes and the time
    local denied, refusal = tryWriting()
    return '=' .. sized(describe()) .. sized(denied) .. sized(refusal) .. sized(notes or NO_NOTES) .. sized(NOW)
  end
end)
