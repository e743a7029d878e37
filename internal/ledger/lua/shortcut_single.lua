-- The shortcuts for a name that has at most one vote, and nothing else on record. Such a
-- record is a deadline and the vote.
--
-- A shortcut reaches the state that the verb would, with one Redis call per batch where the
-- verb makes several per request. Whatever is in doubt is left to the verb.

--include masters
--include writes

local NO_REMAIN = '00000000000'

-- The requests that are left, in order. One has its name's record, if that was read and no
-- earlier request of the batch has the same name.
local rest = {}

do
  local ACQUIRE, RENEW, RELEASE = ${byte.acquireOne}, ${byte.renewOne}, ${byte.releaseOne}

  -- The nth request's record is stored[recordAt[n]]. An acquire has its mark right behind
  -- that, and the others have their plain key in plains[plainAt[n]].
  local fields, plainKeys, recordAt, plainAt, firstKey = {}, {}, {}, {}, { 2 }
  local requests = #ARGV - FIRST_REQUEST + 1
  for n = 1, requests do
    local op, key = ARGV[FIRST_REQUEST + n - 1], firstKey[n]
    local verb, at, keys = byte(op), #fields + 1, 1
    recordAt[n], plainAt[n] = at, #plainKeys + 1
    if verb == ACQUIRE then
      fields[at], fields[at + 1] = KEYS[key], sub(op, ${bid.bucket})
    elseif verb == RELEASE or verb == RENEW then
      fields[at], plainKeys[plainAt[n]] = KEYS[key], KEYS[key]
    else
      keys = tonumber(sub(op, ${header.keys}))
    end
    firstKey[n + 1] = key + keys
  end
  local stored = fields[1] and call('HMGET', LEDGER, unpack(fields))
  local plains = plainKeys[1] and call('MGET', unpack(plainKeys))
  local freed = {} -- plain keys to delete

  -- Most requests have the same TTL, and formatting a number is slow.
  local ttl, px, deadline
  local function setTTL(digits)
    local ms = tonumber(digits) -- the Lua of miniredis would take the zeros for a sign of octal
    ttl = digits
    px = format('%d', ms)
    deadline = after(ms)
  end

  local function acquire(at, op, name, bucket, storedMark)
    local digits = sub(op, ${bid.vote.ttl})
    if digits ~= ttl then setTTL(digits) end
    if not call('SET', name, LEDGER, 'NX', 'PX', px) then return false end
    write(name, deadline .. sub(op, ${bid.vote}))
    noteVote()
    local previous = raiseMark(bucket, storedMark, sub(op, ${bid.mark}))
    if previous >= sub(op, ${bid.vote.token}) then answer(at, ${result.earlierMark} .. previous) end
    return true
  end

  local function release(op, name, record)
    if sub(record, ${record.vote.id}) ~= sub(op, ${release.vote.id}) then return false end
    local remain = sub(op, ${release.remain})
    if remain == NO_REMAIN then
      drop(name)
      freed[#freed + 1] = name
      return true
    end
    remain = tonumber(remain)
    local stands = after(remain)
    if stands >= sub(record, ${record.deadline}) then return false end
    call('PEXPIRE', name, format('%d', remain))
    write(name, stands .. sub(record, ${record.vote}))
    return true
  end

  local function renew(op, name, record)
    if sub(record, ${record.vote.id}) ~= sub(op, ${renewal.vote.id}) then return false end
    if byte(record, ${record.vote.kind}) ~= byte(op, ${renewal.vote.kind}) then return false end
    local digits = sub(op, ${renewal.vote.ttl})
    if digits ~= ttl then setTTL(digits) end
    if sub(record, ${record.deadline}) >= deadline then return false end
    call('PEXPIRE', name, px)
    write(name, deadline .. sub(op, ${renewal.vote}))
    noteVote()
    return true
  end

  local seen = {} -- the names of earlier requests, for which what was read is out of date
  for n = 1, requests do
    local at = FIRST_REQUEST + n - 1
    local op, name = ARGV[at], KEYS[firstKey[n]]
    local verb, record, done = byte(op), nil, false
    if verb == ACQUIRE and not seen[name] then
      record = stored[recordAt[n]]
      done = granting and not record and acquire(at, op, name, fields[recordAt[n] + 1], stored[recordAt[n] + 1])
    elseif (verb == RELEASE or verb == RENEW) and not seen[name] and plains[plainAt[n]] == LEDGER then
      record = stored[recordAt[n]]
      if record and byte(record) ~= LISTS and sub(record, ${record.deadline}) > NOW then
        done = verb == RELEASE and admitted and release(op, name, record) or verb == RENEW and granting and renew(op, name, record)
      end
    end
    if not done then rest[#rest + 1] = { at = at, firstKey = firstKey[n], keys = firstKey[n + 1] - firstKey[n], record = record } end
    for key = firstKey[n], firstKey[n + 1] - 1 do seen[KEYS[key]] = true end
  end
  if freed[1] then call('DEL', unpack(freed)) end
  flush()
end

-- Runs a further shortcut over the requests that are left. The shortcut returns whether it has done one.
local function takeShortcut(shortcut)
  local left = {}
  for _, request in ipairs(rest) do
    if not shortcut(request, ARGV[request.at]) then left[#left + 1] = request end
  end
  rest = left
end
