-- The shortcuts for several names: an acquire of names that have no record, and a release
-- of names that have only its vote.

--include shortcuts

-- Returns the buckets of a bid's names, and where its vote ends. The first name's bucket
-- stands before the vote, and the others' behind it.
local function bucketsOf(op, keys)
  local buckets, voteEnds = { sub(op, ${bid.bucket}) }, #op - ${#bid.bucket} * (keys - 1)
  for at = voteEnds + 1, #op, ${#bid.bucket} do buckets[#buckets + 1] = sub(op, at, at + ${#bid.bucket} - 1) end
  return buckets, voteEnds
end

do
  -- The first pass lists what to read. A request qualifies only if no earlier one has any of its
  -- names, since what was read would then be out of date. Its records will be in stored, from
  -- recordsAt + 1 on. An acquire's token marks follow them. A release's plain keys will be in plains,
  -- from plainsAt + 1 on.
  local fields, plainKeys, seen = {}, {}, {}
  for _, request in ipairs(rest) do
    local op, lastKey = ARGV[request.at], request.firstKey + request.keys - 1
    local acquires = byte(op) == ${byte.acquireAll}
    local qualifies = acquires and granting or byte(op) == ${byte.releaseAll} and admitted
    for key = request.firstKey, lastKey do
      qualifies = qualifies and not seen[KEYS[key]]
      seen[KEYS[key]] = true
    end
    if qualifies then
      request.recordsAt, request.plainsAt = #fields, #plainKeys
      for key = request.firstKey, lastKey do
        fields[#fields + 1] = KEYS[key]
        if not acquires then plainKeys[#plainKeys + 1] = KEYS[key] end
      end
      if acquires then
        request.buckets, request.voteEnds = bucketsOf(op, request.keys)
        for _, bucket in ipairs(request.buckets) do fields[#fields + 1] = bucket end
      end
    end
  end

  if fields[1] then
    local stored = call('HMGET', LEDGER, unpack(fields))
    local plains = plainKeys[1] and call('MGET', unpack(plainKeys))
    local freed = {} -- plain keys to delete

    local function acquire(request, op)
      local at, keys, ms = request.recordsAt, request.keys, tonumber(sub(op, ${bid.vote.ttl}))
      for i = at + 1, at + keys do
        if stored[i] then return false end
      end
      local px = format('%d', ms)
      for i = at + 1, at + keys do
        if not call('SET', fields[i], LEDGER, 'NX', 'PX', px) then
          if i > at + 1 then call('DEL', unpack(fields, at + 1, i - 1)) end
          return false
        end
      end
      local record, mark, previous = after(ms) .. sub(op, ${bid.vote}, request.voteEnds), sub(op, ${bid.mark}), ZERO
      for i = at + 1, at + keys do
        write(fields[i], record)
        local earlier = raiseMark(fields[i + keys], stored[i + keys], mark)
        if earlier > previous then previous = earlier end
      end
      noteVote()
      if previous >= sub(op, ${bid.vote.token}) then answer(request.at, ${result.earlierMark} .. previous) end
      return true
    end

    local function release(request, op)
      if sub(op, ${release.remain}) ~= NO_REMAIN then return false end
      local at, id = request.recordsAt, sub(op, ${release.vote.id})
      for i = 1, request.keys do
        local record = stored[at + i]
        if not record or byte(record) == LISTS or sub(record, ${record.vote.id}) ~= id then return false end
        if sub(record, ${record.deadline}) <= NOW or plains[request.plainsAt + i] ~= LEDGER then return false end
      end
      for i = at + 1, at + request.keys do
        drop(fields[i])
        freed[#freed + 1] = fields[i]
      end
      return true
    end

    takeShortcut(function(request, op) return request.recordsAt and (request.buckets and acquire or release)(request, op) end)
    if freed[1] then call('DEL', unpack(freed)) end
    flush()
  end
end
