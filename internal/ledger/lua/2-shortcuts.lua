-- Shortcuts for a name that has at most one vote, and nothing else on record.
-- They reach the state that the verbs would, with one Redis call per batch where
-- a verb makes several per request. Whatever is in doubt is left to the verbs.
--
-- Such a record is a deadline and the vote. Any other begins with LISTS.

local rest = {} -- the requests left over; some with their name's record, if no other has touched it
local anyKnown = false -- some have that
do
  local plains = plainKeys[1] and call('MGET', unpack(plainKeys))
  local writes, dropped, freed, w, d, x = {}, {}, {}, 0, 0, 0
  local seen, raised, highest = {}, {}, top
  local f, p, key = OWN_FIELDS, 0, 2
  local ttl, px, deadline -- of the last TTL met; no deadline if it may not vote
  local voted

  local function setTTL(digits)
    local ms = tonumber(digits)
    ttl, px = digits, format('%d', ms)
    deadline = granting and format('%016d', now + ms * 1000)
  end

  for i = FIRST_OP, #ARGV do
    local op, name = ARGV[i], KEYS[key]
    local verb, keys, done = byte(op), 1, false
    if verb == ACQUIRE then
      f = f + 2
      local digits = sub(op, ${bid.vote.ttl})
      if digits ~= ttl then setTTL(digits) end
      local free = deadline and not stored[f - 1] and not seen[name]
      local taken = free and call('SET', name, LEDGER, 'NX', 'PX', px)
      if taken then
        local bucket, mark, previous = fields[f], sub(op, ${bid.mark}), stored[f] or floor
        if previous < floor then previous = floor end
        if previous >= sub(op, ${bid.vote.token}) then
          reply[#reply + 1] = i - FIRST_OP
          reply[#reply + 1] = 'm' .. previous
        end
        writes[w + 1], writes[w + 2] = name, deadline .. sub(op, ${bid.vote})
        w = w + 2
        if mark > (raised[bucket] or previous) then
          raised[bucket], writes[w + 1], writes[w + 2] = mark, bucket, mark
          w = w + 2
          if mark > highest then highest = mark end
        end
        done, voted = true, true
      end
    elseif verb == RELEASE then
      f, p = f + 1, p + 1
      local record = stored[f]
      if admitted and record and not seen[name] and byte(record) ~= LISTS and sub(record, ${record.vote.id}) == sub(op, ${release.vote.id})
        and sub(record, ${record.deadline}) > NOW then
        local remain = sub(op, ${release.remain})
        if remain == NO_REMAIN then
          d = d + 1
          dropped[d], done = name, true
          if plains[p] == LEDGER then
            x = x + 1
            freed[x] = name
          end
        elseif plains[p] == LEDGER then
          remain = tonumber(remain) -- the Lua of miniredis would take the zeros for a sign of octal
          local stands = format('%016d', now + remain * 1000)
          if stands < sub(record, ${record.deadline}) then
            call('PEXPIRE', name, format('%d', remain))
            writes[w + 1], writes[w + 2] = name, stands .. sub(record, ${record.vote})
            w, done = w + 2, true
          end
        end
      end
    elseif verb == RENEW then
      f, p = f + 1, p + 1
      local record, digits = stored[f], sub(op, ${renewal.vote.ttl})
      if digits ~= ttl then setTTL(digits) end
      if deadline and record and not seen[name] and plains[p] == LEDGER
        and byte(record) ~= LISTS and sub(record, ${record.vote.id}) == sub(op, ${renewal.vote.id})
        and byte(record, ${record.vote.kind}) == byte(op, ${renewal.vote.kind}) then
        local old = sub(record, ${record.deadline})
        if old > NOW and old < deadline then
          call('PEXPIRE', name, px)
          writes[w + 1], writes[w + 2] = name, deadline .. sub(op, ${renewal.vote})
          w = w + 2
          done, voted = true, true
        end
      end
    else
      keys = tonumber(sub(op, ${header.keys}))
    end
    if not done then
      local known = not seen[name] and (verb == ACQUIRE and stored[f - 1] or verb == RELEASE and plains[p] == LEDGER and stored[f])
      rest[#rest + 1] = { at = i, firstKey = key, keys = keys, record = known }
      anyKnown = anyKnown or known
    end
    for k = key, key + keys - 1 do seen[KEYS[k]] = true end
    key = key + keys
  end

  if highest ~= top then
    top, writes[w + 1], writes[w + 2] = highest, TOP, highest
    w = w + 2
  end
  if voted and now > latest + SECOND then
    latest, writes[w + 1], writes[w + 2] = now, LATEST, NOW
  end
  if x > 0 then call('DEL', unpack(freed)) end
  if d > 0 then call('HDEL', LEDGER, unpack(dropped)) end
  if w > 0 then call('HSET', LEDGER, unpack(writes)) end
end
if usual and not rest[1] then return reply end
