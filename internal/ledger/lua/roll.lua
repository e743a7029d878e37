-- The record of a primary's group, and the roll calls that keep it; see Group in group.go. The client
-- decides what a roll call means, in package safety. Here is only what must happen in one step with
-- the write of the record.

--include answers
--include state

local SERVERS, CALLED = OWN .. 'servers', OWN .. 'called'

-- Another server may have voted until now, so this ledger has to wait as if it had just lost its data.
-- No proof may shorten that wait, since the old primary lacks the other server's votes too. A proof
-- needs the replaced marker, so that is removed from the stamp, or from a ledger that has none yet.
local function restartQuarantine(window)
  if own then
    local basis, stranger = readStamp()
    admitted, granting, heir = false, false, false
    start, length = now, math.max(length, maxTTL * 1000 + window)
    writeQuarantine(basis, stranger, NONE, 0)
  elseif marker then
    marker = NONE
    call('HSET', LEDGER, MARKER, marker)
  end
end

-- Answers with the record. With arguments, it replaces it first, if it is as it was seen.
verbs[${verb.group}] = function(op)
  local record, called = unpack(call('HMGET', LEDGER, SERVERS, CALLED))
  record, called = record or NONE, called or ZERO
  local seen, wanted, event, began, window = match(op, '^(%S+) (%S+) (%a+) (%d+) (%d+)$', ${request.arguments})
  if not seen then return ${result.answer} .. record end
  if record ~= seen then return ${result.gone} end

  -- A time in the future is from another server's clock, or from before a step.
  local timed = event ~= 'first' and called <= NOW
  local recent = timed and now - tonumber(called) < tonumber(window)
  if event ~= 'undecided' and (not timed or began > called) then called = began end

  -- A server that is out of memory refuses HSET only as a script's first write. And the write
  -- is made even if it changes nothing, or WAIT would have nothing to wait for.
  call('HDEL', LEDGER, CALLED)
  call('HSET', LEDGER, SERVERS, wanted, CALLED, called)

  -- A server's first roll call restarts a quarantine that it finds, since another server may have
  -- voted until then.
  --
  -- A break is a roll call that passed only thanks to replicas that had been away. They may have
  -- followed a new primary, on which Bob has won, and this ledger would then grant Bob's name to
  -- Alice. So it waits again. It is spared if it is admitted and its last roll call began within the
  -- window, because no new primary can have counted a vote so soon.
  local waiting = own and quarantine
  if event == 'first' and waiting or event == 'break' and not (admitted and recent) then
    restartQuarantine(tonumber(window))
  end
  return ${result.answer} .. wanted
end

-- Restarts the quarantine, at an operator's word.
verbs[${verb.restart}] = function(op)
  restartQuarantine(tonumber(sub(op, ${request.arguments})))
end
