-- refuseIfEvicting is for a script that finds its key missing. It returns an error
-- reply, or nil if the key cannot have been evicted. The script's last argument is 1
-- if the caller has checked the policy, as it must where a script cannot.
local function refuseIfEvicting()
  if ARGV[#ARGV] == '1' then return nil end
  local info = redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' then return redis.error_reply('EVICTIONPOLICY unknown') end
  local policy = string.match(info, 'maxmemory_policy:(allkeys%S*)')
  if policy then return redis.error_reply('EVICTIONPOLICY ' .. policy) end
  return nil
end

