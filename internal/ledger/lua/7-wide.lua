-- An acquire of more than WIDE names that must wait. It opens names only until one refuses
-- it, and its ticket stands on that name alone; so waiting costs little however many
-- names there are. Each refusal moves the ticket to where it is in fact held up, and so
-- it keeps nobody for long from a name that it cannot use.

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

  -- Returns the name on which a ticket was last stored, if any, and has it among names.
  local function placeOf(names, rank)
    local group = call('HGET', LEDGER, GROUP .. rank)
    if not group then return nil end
    local key = sub(group, ${group.keys} + ${#sized.size})
    for _, name in ipairs(names) do
      if name.key == key then return name end
    end
    names[#names + 1] = openName(key)
    return names[#names]
  end

  local function moveTicket(names, ticket, to)
    local rank = sub(ticket, ${ticket.rank})
    local from = placeOf(names, rank)
    putTicket({ to, standsForMore = true }, ticket)
    local left = from and from ~= to and find(from.tickets, rank)
    if not left then return end
    remove(from.tickets, left)
    indexes.drop(from, NEAR, rank)
    wake(names, from, rank, '', function() return false end)
  end

  -- Returns a refusal, or nil if the verb must decide. The caller saves names.
  function wide.refuse(op, names, keys)
    local ticket = sub(op, ${bid.ticket})
    local refusal, name = findRefusal(names, keys, parseVote(sub(op, ${bid.vote})), sub(ticket, ${ticket.rank}))
    if refusal and tonumber(sub(ticket, ${ticket.life})) > 0 then moveTicket(names, ticket, name) end
    return refusal
  end
end)
