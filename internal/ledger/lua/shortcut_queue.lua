-- The shortcuts for a name with a live exclusive vote and no tombstone: a refusal, whose ticket
-- may join the end of the queue, and a release that hands the name off to the first ticket.

--include shortcuts
--include tickets

if granting and latest <= now then
  local NODE = '^(%d+) (%S+) (%S+) (.*)$' -- its deadline, the ranks before and behind it, and its body

  local function fieldOf(rank, key) return OWN .. 'ticket:' .. rank .. ':' .. key end

  local function recordOf(first, last, vote)
    return first == NONE and vote or '*- - ' .. first .. ' ' .. last .. ' - -  ' .. vote
  end

  local join = acquires and function(op, key, first, last, vote)
    local ticket = sub(op, ${bid.ticket})
    local rank, life = sub(ticket, ${ticket.rank}), tonumber(sub(ticket, ${ticket.life}))
    if life == 0 then return true end
    if last ~= NONE then
      if last >= rank then return false end
      local deadline, before, _, body = match(call('HGET', LEDGER, fieldOf(last, key)), NODE)
      write(fieldOf(last, key), deadline .. ' ' .. before .. ' ' .. rank .. ' ' .. body)
    end
    write(fieldOf(rank, key), after(life) .. ' ' .. last .. ' - ' .. ticketBody(ticket, op))
    write(key, recordOf(last == NONE and rank or first, rank, vote))
    flush()
    return true
  end

  local handOff = releases and function(op, key, first, last)
    if first == NONE or sub(op, ${release.remain}) ~= NO_REMAIN then return false end
    local front, own = unpack(call('HMGET', LEDGER, fieldOf(first, key), fieldOf(sub(op, ${release.drop.rank}), key)))
    local deadline, _, second, body = match(front, NODE)
    if own or deadline <= NOW or not offers(body) or hasHungUp(first, body) then return false end
    local bucket = sub(body, ${offer.bucket})
    local storedMark, following = unpack(call('HMGET', LEDGER, bucket, fieldOf(second, key)))
    local planned = planHandOff(first, body, sub(op, ${release.token}), storedMark)
    if not planned then return false end

    call('PEXPIRE', key, format('%d', planned.life))
    write(key, recordOf(second, last, after(planned.life) .. planned.vote))
    noteVote()
    raiseMark(bucket, storedMark, planned.mark)
    drop(fieldOf(first, key))
    if following then
      local ends, _, third, itsBody = match(following, NODE)
      write(fieldOf(second, key), ends .. ' - ' .. third .. ' ' .. itsBody)
    end
    flush()
    publishHandOff(planned)
    return true
  end

  takeShortcut(function(request, op)
    local key, first, last, vote = KEYS[request.firstKey], NONE, NONE, request.record
    if vote and byte(vote) == LISTS then first, last, vote = match(vote, '^%*%- %- (%S+) (%S+) %- %-  (.+)$') end
    if not vote or sub(vote, ${record.vote.kind}) ~= EXCLUSIVE or sub(vote, ${record.deadline}) <= NOW then return false end
    local verb, holder = byte(op), sub(vote, ${record.vote.id})
    if verb == ${byte.releaseOne} then return holder == sub(op, ${release.vote.id}) and handOff(op, key, first, last) end
    if verb ~= ${byte.acquireOne} or holder == sub(op, ${bid.vote.id}) or not join(op, key, first, last, vote) then return false end
    answer(request.at, ${result.held} .. holder .. aboutHolder(sub(vote, ${record.deadline}), sub(vote, ${record.vote})))
    return true
  end)
end
