-- The records of the ids that have had their effect. A record has no expiry, or a
-- volatile policy could evict it. The index has the time at which each is due to go.
local hash, index = KEYS[1], KEYS[2]

-- pruneStep bounds the work of one call, which adds one record at most.
local pruneStep = 32

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- The hash says that there is an index, so that the loss of either shows. The member
-- that is never due keeps Redis from deleting the index as empty.
local function createIndex()
  redis.call('ZADD', index, '+inf', '')
  redis.call('HSET', hash, 'indexed', '1')
end

local hasIndex = redis.call('EXISTS', index) == 1

-- A restock's record is never due. A service may repeat its opening restock at every start,
-- however long after. This is a date, as not every Lua reads 'inf' as a number.
local never = 253402300800000
local function isRestock(key) return string.find(key, hash .. ':restock:', 1, true) == 1 end

local function keepFor(key, life)
  if not hasIndex then
    createIndex()
    hasIndex = true
  end
  local due = isRestock(key) and never or now + life
  redis.call('ZADD', index, string.format('%d', due), key)
end

-- A script that fails is not undone. So the index, whose commands an ACL may lack,
-- is written before the record, and the record before the counts.
local function writeRecord(key, text, retention)
  keepFor(key, retention)
  redis.call('SET', key, text)
end

-- readRecord returns the record, which is '' for a new id, or nil if it was lost.
local function readRecord(key)
  local text = redis.call('GET', key)
  local due = tonumber(redis.call('ZSCORE', index, key) or 0)
  if not text then
    if due > now then return nil end
    return ''
  end
  local life = redis.call('PTTL', key)
  if life >= 0 then -- the first release wrote it
    keepFor(key, life)
    redis.call('PERSIST', key)
  elseif isRestock(key) then
    if due < never then keepFor(key) end -- the second release would prune it
  elseif due > 0 and due <= now then
    return ''
  end
  return text
end

-- prune deletes some records that are due, and says whether that is 'done', still 'open', or 'stopped'.
-- After 'stopped' comes the store's reason.
local function prune()
  local keys = redis.call('ZRANGEBYSCORE', index, '-inf', string.format('%d', now), 'LIMIT', 0, pruneStep)
  for _, key in ipairs(keys) do
    -- The key is not among those that the call declares. So this fails if the key has moved
    -- while its Cluster slot migrates, and always on a store that allows only declared keys.
    local life = redis.pcall('PTTL', key)
    if type(life) ~= 'number' then return 'stopped', life.err end
    redis.call('ZREM', index, key)
    if isRestock(key) and life == -1 then
      keepFor(key) -- the second release gave it a date
    elseif life == -1 then -- one with an expiry has been written since, by the first release
      redis.call('DEL', key)
    end
  end
  return #keys == pruneStep and 'open' or 'done'
end

