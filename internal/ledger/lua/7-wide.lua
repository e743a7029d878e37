-- An acquire of more than WIDE names that must wait. It opens names only until one refuses
-- it, and its ticket stands only on that name and on its first, where Inspect shows it; so
-- waiting costs little however many names there are. Each refusal moves the ticket to where
-- it is in fact held up, and so it keeps nobody for long from a name that it cannot use.

local wide = {}

atFirstUse(wide, function()
  -- Opens, into names, those that have a record. Returns a refusal and the name that gives it.
  local function findRefusal(names, keys, vote, rank)
    for i, record in ipairs(call('HMGET', LEDGER, unpack(keys))) do
      if record then
        local name = openName(keys[i])
        names[#names + 1] = name
        if findVote(name, vote) or find(name.tombstones, vote.id) then return nil end
        local refusal = conflict(name, vote.kind)
        if refusal then return refusal, name end
      end
    end
    for _, name in ipairs(names) do
      local refusal = behind(names, name, vote, rank)
      if refusal then return refusal, name end
    end
  end

  local function opened(names, key)
    for _, name in ipairs(names) do
      if name.key == key then return name end
    end
    names[#names + 1] = openName(key)
    return names[#names]
  end

  -- Returns the last key on which a ticket was stored, or nil.
  local function placeOf(rank)
    local group, at, key = call('HGET', LEDGER, GROUP .. rank) or '', ${group.keys}, nil
    while at <= #group do
      local from = at + ${#sized.size}
      at = from + tonumber(sub(group, at, from - 1))
      key = sub(group, from, at - 1)
    end
    return key
  end

  local function moveTicket(names, ticket, first, to)
    local rank = sub(ticket, ${ticket.rank})
    local place = placeOf(rank)
    putTicket({ first, to ~= first and to or nil, standsForMore = true }, ticket)
    if not place or place == to.key then return end
    local from = opened(names, place)
    local left = from ~= first and find(from.tickets, rank)
    if left then
      remove(from.tickets, left)
      indexes.drop(from, NEAR, rank)
      wake(names, from, rank, '', noHandOff)
    end
    if to ~= first then wake(names, first, rank, '', noHandOff) end
  end

  -- Returns a refusal, or nil if the verb must decide. The caller saves names.
  function wide.refuse(op, names, keys)
    local ticket = sub(op, ${bid.ticket})
    local refusal, name = findRefusal(names, keys, parseVote(sub(op, ${bid.vote})), sub(ticket, ${ticket.rank}))
    if refusal and tonumber(sub(ticket, ${ticket.life})) > 0 then moveTicket(names, ticket, opened(names, keys[1]), name) end
    return refusal
  end
end)
