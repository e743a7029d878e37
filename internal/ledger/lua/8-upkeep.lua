-- The verbs that look at the ledger or sweep it. Their answers begin with '='.

local readOnly = { I = true, L = true, P = true }

atFirstUse(verbs, function()
  function verbs.I(_, names) -- inspect: waiters, another's key and its ms left, then each vote
    local name, waiters = names[1], 0
    local ticket = live(name.tickets, name.tickets.first)
    while ticket do waiters, ticket = waiters + 1, live(name.tickets, ticket.next) end
    local foreign = foreignKey(name)
    local out = { '=', sized(format('%d %s %d', waiters, foreign or NONE, foreign and call('PTTL', name.key) or 0)) }
    local node = find(name.votes, name.votes.first)
    while node do
      local tombstone = find(name.tombstones, sub(node.body, ${vote.id}))
      local revoked = tombstone and tombstone.body == REVOKED and '1' or '0'
      out[#out + 1] = sized(format('%016d', tonumber(node.deadline) - now) .. revoked .. node.body)
      node = find(name.votes, node.next)
    end
    return table.concat(out)
  end

  local function begins(text, prefix) return sub(text, 1, #prefix) == prefix end

  local function scan(op, count, visit)
    local page = call('HSCAN', LEDGER, sub(op, ${request.arguments}), 'COUNT', count)
    for i = 1, #page[2], 2 do visit(page[2][i], page[2][i + 1]) end
    return page[1]
  end

  function verbs.L(op) -- list: the next cursor, then one page of the keys on record
    local out = {}
    local cursor = scan(op, 1000, function(field)
      if not begins(field, OWN) then out[#out + 1] = sized(field) end
    end)
    return '=' .. sized(cursor) .. table.concat(out)
  end

  function verbs.W(op) -- sweep one page: the next cursor, then an empty item for each field that went
    local cursor = scan(op, 128, function(field, value)
      local named = not begins(field, OWN)
      local expires = named or begins(field, GROUP) or begins(field, keptField(''))
      if named and (byte(value) == LISTS or setBack) then
        local name = openName(field)
        live(name.tickets, name.tickets.first)
        name.votes.changed = false -- the plain key expires by itself, and is not among KEYS
        saveName(name)
      elseif begins(field, INDEX) then
        local which, key = match(field, '^(%a):(.*)$', #INDEX + 1)
        indexes.save(indexes.open(key, which))
      elseif begins(field, POSTS) then
        posts.sweep(field, value)
      elseif expires and sub(value, ${record.deadline}) <= NOW then
        pending[field] = false
      end
    end)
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
    local condition = marker and 'NX' or redis.pcall('PTTL', LEDGER) == -2 and 'XX'
    local write = condition and redis.pcall('SET', LEDGER, '', condition)
    return table.concat(denied, ' '), type(write) == 'table' and write.err or ''
  end

  function verbs.P() -- probe: the ledger's state, the denied commands, and any refusal of writes
    local denied, refusal = tryWriting()
    return '=' .. sized(describe()) .. sized(denied) .. sized(refusal)
  end
end)
