-- Claims a key for a token, and writes its value if there is a writer. The reply is an outcome
-- and its detail. A token stays the string that it came as, since Lua prints a number with 14 digits.
local key = KEYS[1]
local token, writer, write, value = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local isDurable, hasLease = ARGV[5] == '1', ARGV[6] == '1'
-- This is the stamp of a server whose term began before the caller last saw its lease valid.
local vouchedFor = ARGV[7]

local seen, lastWriter, lastWrite, stamp = unpack(redis.call('HMGET', key, 'token', 'writer', 'write', 'server'))

-- A copy of a write that is sent again, or arrives late, must neither be called stale nor
-- undo the same holder's next write. So each holder's are numbered.
if lastWriter == writer and lastWrite == write then return {'done', ''} end
if seen and tonumber(seen) > tonumber(token) then return {'stale', seen} end

if not isDurable then
  local current, isSame = compareStamp(stamp)
  if not current then return refuseAnonymous() end
  if not isSame and hasLease then
    -- The key is from another server, or is missing. Either may hide a later holder's claim.
    local _, isVouchedFor = compareStamp(vouchedFor)
    if not isVouchedFor then return {'unsure', current} end
  elseif not isSame and stamp then
    -- Nothing can show that this token is the latest. It is spent, so that the next one passes.
    redis.call('HSET', key, 'token', string.format('%d', token + 1), 'server', current)
    return {'spent', ''}
  end
  if current ~= stamp then redis.call('HSET', key, 'token', token, 'server', current) end
end

if writer == '' then
  redis.call('HSET', key, 'token', token)
  return {'done', redis.call('HMGET', key, 'value')[1] or ''}
end
if lastWriter ~= writer or tonumber(lastWrite) < tonumber(write) then
  redis.call('HSET', key, 'token', token, 'writer', writer, 'write', write, 'value', value)
end
return {'done', ''}
