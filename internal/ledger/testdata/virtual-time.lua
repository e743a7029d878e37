-- Goes before the script in tests. Time is what the key test:now says, and plain
-- keys expire by it: the hash test:expiry has their deadlines.

local real = redis
local virtualNow = tonumber(real.call('GET', 'test:now'))

local deadlines = real.call('HGETALL', 'test:expiry')
for i = 1, #deadlines, 2 do
  if tonumber(deadlines[i + 1]) <= virtualNow then
    real.call('DEL', deadlines[i])
    real.call('HDEL', 'test:expiry', deadlines[i])
  end
end

local function expire(key, ms)
  assert(tonumber(ms) > 0, 'invalid expire time')
  real.call('HSET', 'test:expiry', key, string.format('%d', virtualNow + ms * 1000))
  return real.call('PEXPIRE', key, 3600000)
end

local function virtualCall(command, ...)
  local args = { ... }
  if command == 'TIME' then return { math.floor(virtualNow / 1000000), virtualNow % 1000000 } end
  if command == 'PEXPIRE' then return expire(...) end
  if command == 'DEL' then real.call('HDEL', 'test:expiry', ...) end
  local result = real.call(command, ...)
  if command == 'SET' and result then expire(args[1], args[#args]) end
  return result
end

local redis = { call = virtualCall, pcall = real.pcall }

