-- The probe, which asks whether a ledger can vote and changes nothing.

--include answers
--include state
--include tickets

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

-- Answers with the ledger's state, the denied commands, any refusal of writes, the notes and the time.
verbs[${verb.probe}] = function()
  local denied, refusal = tryWriting()
  return ${result.answer} .. sized(describe()) .. sized(denied) .. sized(refusal) .. sized(notes or NO_NOTES) .. sized(NOW)
end
