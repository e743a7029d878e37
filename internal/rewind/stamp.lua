-- A stamp says on which server, and in which of its terms as a master, a key was written.
-- It has four words: the replication id, the run id, the former replication id, and how
-- many bytes the server has received as a replica. The ids are cut short, so that Redis
-- keeps a small hash in its compact form.
local idLength = 12
local noID = string.rep('0', idLength)

local function infoSection(name)
  local text = redis.pcall('INFO', name)
  if type(text) ~= 'string' then return '' end
  return text
end

local function idIn(text, field)
  local id = string.match(text, '\n' .. field .. ':(%x+)')
  if not id or #id < idLength then return noID end
  return string.sub(id, 1, idLength)
end

-- compareStamp returns this server's stamp, and whether it has kept every write since the
-- old one was made. It returns nil if the server does not show who it is.
local function compareStamp(old)
  local oldHistory, oldRun, oldFormer, oldReceived = string.match(old or '', '^(%x+) (%x+) (%x+) (%d+)$')
  local replication = infoSection('replication')
  local history = idIn(replication, 'master_replid')
  if history == noID then return nil end
  if history == oldHistory then return old, true end

  -- Every restart and promotion changes the replication id, but so does a backup or a first
  -- replica. A restart or another server shows in the run id. A server that has been a replica
  -- meanwhile has a new former id, and has received bytes. Each of those two can be cleared
  -- again, by an hour without replicas or by CONFIG RESETSTAT, so both are read.
  local run = idIn(infoSection('server'), 'run_id')
  if run == noID then return nil end
  local former = idIn(replication, 'master_replid2')
  local received = string.match(infoSection('stats'), 'total_net_repl_input_bytes:(%d+)') or '0'
  local stamp = table.concat({history, run, former, received}, ' ')
  if run ~= oldRun then return stamp, false end
  local wasPromoted = former ~= noID and former ~= oldFormer
  local hasReceived = tonumber(received) > tonumber(oldReceived)
  return stamp, not wasPromoted and not hasReceived
end

-- refuseAnonymous is the reply of a script to which compareStamp has returned nil.
local function refuseAnonymous()
  return redis.error_reply('ANONYMOUSSTORE it shows no ids')
end

