-- The verbs that look at the ledger or look after it. Their answers begin with '='.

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
      elseif expires and sub(value, ${record.deadline}) <= NOW then
        pending[field] = false
      end
    end)
    local swept = 0
    for _, value in pairs(pending) do swept = swept + (value and 0 or 1) end
    return '=' .. sized(cursor) .. string.rep(sized(''), swept)
  end

  local function writeLimits(max, cap, basis, unmoved, replaced, replacedMaxTTL)
    maxTTL, ttlCap = tonumber(max), tonumber(cap)
    call('HSET', LEDGER, MAXTTL, max, TTLCAP, cap)
    if quarantine then call('HSET', LEDGER, STAMP, format('%016d %s %s %s %s', start, basis, unmoved, replaced, replacedMaxTTL)) end
  end

  -- stamp: start a quarantine, or amend the one that runs, unless someone else has since.
  -- An amended one keeps its start, and is never shortened.
  function verbs.Q(op)
    local expected, wanted, max, cap, basis, unmoved = match(op, '^(%S+) (%d+) (%d+) (%d+) (%a+) (%d)$', ${request.arguments})
    if admitted or version() ~= expected then return 'g' end
    local oldBasis, _, replaced, replacedMaxTTL = readStamp()
    if heir then
      heir, start, length = false, now, 0
    elseif marker and not quarantine then
      replaced, replacedMaxTTL = marker, format('%d', maxTTL)
    elseif own and oldBasis ~= 'guessed' and tonumber(cap) < ttlCap then
      length = math.max(length, now - start + ttlCap * 1000) -- a reclaim may rest on the old cap
    end
    if not own or otherList > 0 then call('HSET', LEDGER, MASTERS, ARGV[3]) end
    length = math.max(length, tonumber(wanted))
    own, marker, quarantine = true, identity, format('%016d/%d', start, length)
    call('HSET', LEDGER, MARKER, marker, QUARANTINE, quarantine)
    writeLimits(max, cap, basis, unmoved, replaced, replacedMaxTTL)
  end

  -- admit: end the quarantine that was timed, or that a proof has made needless, with
  -- tokens above all before.
  function verbs.E(op)
    local expected, least, proven = match(op, '^(%S+) (%d+) (%d)$', ${request.arguments})
    if not own or not quarantine or heir or otherList > 0 or version() ~= expected then return 'g' end
    if start + length > now and proven == '0' then return 'g' end
    if least > top then top = least end
    floor, quarantine = top, false
    call('HSET', LEDGER, TOP, top, FLOOR, floor)
    call('HDEL', LEDGER, QUARANTINE, STAMP, HEIR)
  end

  function verbs.M(op) -- set MaxTTL and the cap on validity
    local max, cap = match(op, '^(%d+) (%d+)$', ${request.arguments})
    if not own then return 'g' end
    local _, unmoved, replaced, replacedMaxTTL = readStamp()
    writeLimits(max, cap, 'set', unmoved, replaced, replacedMaxTTL)
  end

  -- retire: an admitted ledger gives no more votes, and names one heir. Clients that do
  -- not know of heirs see a quarantine. It answers with the ledger's state.
  function verbs.Y(op)
    local named, wait, stored = match(op, '^(%S+) (%d+) (%d+)$', ${request.arguments})
    if admitted and otherList == 0 then
      admitted, granting, heir, quarantine = false, false, named, NOW .. '/' .. stored
      call('HSET', LEDGER, QUARANTINE, quarantine, HEIR, NOW .. ' ' .. named .. ' ' .. wait)
    end
    if heir ~= named then return 'g' end
    return '=' .. describe()
  end

  -- inherit: put a predecessor's vote on the quarantined ledger that was seen, or with no
  -- time to stand, remove one that the predecessor no longer has.
  function verbs.C(op, names)
    local expected, text = match(op, '^(%S+) (.*)$', ${bequest.rest})
    if version() ~= expected then return 'g' end
    local name, vote, stand = names[1], parseVote(text), tonumber(sub(op, ${bequest.stand}))
    local node, tombstone = findVote(name, vote), find(name.tombstones, vote.id)
    if stand == 0 and node then removeVote(name, node) end
    if stand == 0 or tombstone and tombstone.body == ENDED then return end
    local refusal = not node and conflict(name, vote.kind, vote.limit, vote.node)
    if refusal then return refusal end
    putVote(name, vote, after(stand))
    if sub(op, ${bequest.revoked}) == '1' then putTombstone(name, vote.id, 2 * vote.ttl, REVOKED) end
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
