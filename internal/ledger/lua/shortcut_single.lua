-- The shortcuts for a name that has at most one vote, and nothing else on record. Such a record is a
-- deadline and the vote.
--
-- Most requests are of this kind, and the verbs in verbs.lua make several Redis calls for each. A
-- shortcut reads and writes for the whole batch at once. It must leave exactly the state that its verb
-- would, so it leaves any request in doubt to the verb.
--
-- There are two passes over the batch. The first lists the fields and keys to read, and the second
-- finds each request's values by their position. So the two must advance their counters alike.

--include batch

local ACQUIRE, RENEW, RELEASE = ${byte.acquireOne}, ${byte.renewOne}, ${byte.releaseOne}
local NO_REMAIN = '00000000000'

-- Each of these requests needs its name's record. An acquire also needs its mark, and the others
-- their plain key. This comes before the ledger is read, so that one call serves both.
local plainKeys = { nil }
local acquires, releases, renews -- whether the batch has any
do
  local key, fields, plains = 2, 0, 0
  for at = FIRST_REQUEST, #ARGV do
    local op = ARGV[at]
    local verb = byte(op)
    if verb == ACQUIRE then
      alsoRead[fields + 1] = KEYS[key]
      alsoRead[fields + 2] = sub(op, ${bid.bucket})
      key, fields, acquires = key + 1, fields + 2, true
    elseif verb == RELEASE or verb == RENEW then
      alsoRead[fields + 1] = KEYS[key]
      plainKeys[plains + 1] = KEYS[key]
      key, fields, plains = key + 1, fields + 1, plains + 1
      if verb == RELEASE then releases = true else renews = true end
    else
      key = key + tonumber(sub(op, ${header.keys}))
    end
  end
end

--include masters
--include writes

-- The requests that no shortcut has done yet, in order. An entry also has its name's record, if that
-- was read and no earlier request of the batch can have changed it.
local rest = {}

do
  local plains = plainKeys[1] and call('MGET', unpack(plainKeys))
  local freed = { nil } -- plain keys to delete

  -- Most requests have the same TTL, and formatting a number is slow.
  local ttl, px, deadline
  local function setTTL(digits)
    local ms = tonumber(digits) -- without this, the Lua of miniredis reads leading zeros as octal
    ttl = digits
    px = format('%d', ms)
    deadline = after(ms)
  end

  -- Making a function takes time, so each is made only if the batch has its verb.
  local acquire = acquires and function(at, op, name, bucket, storedMark)
    local digits = sub(op, ${bid.vote.ttl})
    if digits ~= ttl then setTTL(digits) end
    if not call('SET', name, LEDGER, 'NX', 'PX', px) then return false end
    write(name, deadline .. sub(op, ${bid.vote}))
    noteVote()
    local previous = raiseMark(bucket, storedMark, sub(op, ${bid.mark}))
    if previous >= sub(op, ${bid.vote.token}) then answer(at, ${result.earlierMark} .. previous) end
    return true
  end

  local release = releases and function(op, name, record)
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

  local renew = renews and function(op, name, record)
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
  local key, field, plain = 2, 0, 0 -- these advance as they did above
  for at = FIRST_REQUEST, #ARGV do
    local op, name = ARGV[at], KEYS[key]
    local verb, keys, record, done = byte(op), 1, nil, false
    if verb == ACQUIRE then
      field = field + 2
      if not seen[name] then
        record = fetched[OWN_FIELDS + field - 1]
        done = granting and not record and acquire(at, op, name, alsoRead[field], fetched[OWN_FIELDS + field])
      end
    elseif verb == RELEASE or verb == RENEW then
      field, plain = field + 1, plain + 1
      record = not seen[name] and plains[plain] == LEDGER and fetched[OWN_FIELDS + field]
      if record and byte(record) ~= LISTS and sub(record, ${record.deadline}) > NOW then
        done = verb == RELEASE and admitted and release(op, name, record) or verb == RENEW and granting and renew(op, name, record)
      end
    else
      keys = tonumber(sub(op, ${header.keys}))
      for other = key + 1, key + keys - 1 do seen[KEYS[other]] = true end
    end
    if not done then rest[#rest + 1] = { at = at, firstKey = key, keys = keys, record = record } end
    seen[name] = true
    key = key + keys
  end
  if freed[1] then call('DEL', unpack(freed)) end
  flush()
end
