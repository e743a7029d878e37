-- Tickets for several names, and the indexes that lead a search past any number of
-- tickets that are not in its way. An entry is only a hint: it may outlast its ticket.

local MOST_JUDGED = 64 -- tickets for several names, in one request
local WIDE = 16 -- a ticket for more names stands on two of them at most; see 7-wide.lua

atFirstUse(indexes, function()
  function indexes.open(key, which)
    local field = INDEX .. which .. ':' .. key
    local ends = call('HGET', LEDGER, field)
    local first, last = match(ends or '- -', '^(%S+) (%S+)$')
    local index = newList('entry:' .. which, key, first, last, 'id')
    index.field, index.ends = field, ends
    return index
  end

  local function indexOf(name, which)
    name.indexed = true
    name[which] = name[which] or indexes.open(name.key, which)
    return name[which]
  end

  -- Drops the expired entries at the front, and queues the changes. It may be repeated.
  function indexes.save(index)
    live(index, index.first)
    saveList(index)
    for id, node in pairs(index.nodes) do
      if node and node.removed then
        index.nodes[id] = false
      elseif node then
        node.stored, node.changed = true, false
      end
    end
    local ends = index.first ~= NONE and index.first .. ' ' .. index.last
    if ends ~= index.ends then pending[index.field], index.ends = ends, ends end
  end

  function indexes.add(name, which, ticket)
    local index = indexOf(name, which)
    put(index, ticket.id, ticket.deadline, '')
    indexes.save(index)
  end

  function indexes.drop(name, which, rank)
    local index = indexOf(name, which)
    local entry = find(index, rank)
    if not entry then return end
    remove(index, entry)
    indexes.save(index)
  end

  -- An index that is in use takes every later ticket too, as those between may leave.
  function indexes.addSingle(name, ticket)
    local ahead = find(name.tickets, ticket.prev)
    if not ahead then return end
    if mayBePassed(ahead) or indexOf(name, SINGLE).first ~= NONE then indexes.add(name, SINGLE, ticket) end
    if kindOf(ticket) == SHARED and not leads(ticket) then return end
    if kindOf(ahead) == SHARED or mayBePassed(ahead) or indexOf(name, WRITER).first ~= NONE then indexes.add(name, WRITER, ticket) end
  end

  -- Returns the first live ticket after a rank that an index has.
  function indexes.after(name, which, rank)
    local index = indexOf(name, which)
    local entry, removed = find(index, index.first), 0
    while entry do
      local ticket = entry.id > rank and find(name.tickets, entry.id)
      if ticket and ticket.deadline > NOW then return ticket end
      if entry.id > rank or entry.deadline <= NOW then
        if not mayExpireMore(removed) then return nil end
        expire(index, entry)
        indexes.save(index)
        removed = removed + 1
      end
      -- Saving may have dropped the next entry too, and all before it.
      entry = entry.next ~= NONE and (find(index, entry.next) or find(index, index.first))
    end
  end
end)

atFirstUse(groups, function()
  local function heldAgainst(names, kind)
    local held = {}
    for _, name in ipairs(names) do
      if conflict(name, kind) then held[#held + 1] = name end
    end
    return held
  end

  local function indexSeveral(names, rank, kind)
    local held = heldAgainst(names, kind)
    for _, name in ipairs(names) do
      local ticket = find(name.tickets, rank)
      local near = #held == 0 or #held == 1 and held[1] == name
      if ticket and ticket.prev ~= NONE then
        if near then indexes.add(name, NEAR, ticket) else indexes.drop(name, NEAR, rank) end
      end
    end
  end

  -- With no refusal to go by, a wide ticket stays where it is.
  local function placesOf(names, rank)
    if #names <= WIDE then return names end
    for i = 2, #names do
      if find(names[i].tickets, rank) then return { names[1], names[i] } end
    end
    return { names[1] }
  end

  function groups.put(all, rank, deadline, body)
    local names = placesOf(all, rank)
    local group = { deadline }
    for i, name in ipairs(names) do
      group[i + 1] = sized(name.key)
      put(name.tickets, rank, deadline, body)
      -- The ticket behind may have come first, or be of a client that keeps no index.
      local follower = live(name.tickets, find(name.tickets, rank).next)
      if follower and not forSeveral(follower) then indexes.addSingle(name, follower) end
    end
    pending[GROUP .. rank] = table.concat(group)
    indexSeveral(names, rank, sub(body, ${ticketBody.kind}))
  end

  function groups.drop(names, rank, kind)
    pending[GROUP .. rank] = false
    names.droppedBlocked = #names <= WIDE and heldAgainst(names, kind)[1] ~= nil
  end

  -- Returns what a request has learnt of tickets for several names, and the names
  -- that it has opened. Only its own names are saved.
  local function findingsOf(names)
    if not names.findings then
      names.findings = { opened = {}, counts = {}, reindexed = {}, judged = 0 }
      for _, name in ipairs(names) do names.findings.opened[name.key] = name end
    end
    return names.findings
  end

  -- Returns the names of a ticket for several. It stops at the mostHeld-th that is held
  -- against the ticket, and then returns nil.
  local function namesOf(names, ticket, mostHeld)
    local opened, field = findingsOf(names).opened, GROUP .. ticket.id
    local group, members, at = pending[field] or call('HGET', LEDGER, field), {}, ${group.keys}
    if not group then return nil end
    while at <= #group do
      local from = at + ${#sized.size}
      local key = sub(group, from, from - 1 + tonumber(sub(group, at, from - 1)))
      opened[key] = opened[key] or openName(key)
      if conflict(opened[key], kindOf(ticket)) then mostHeld = mostHeld - 1 end
      if mostHeld == 0 then return nil end
      members[#members + 1], at = opened[key], from + #key
    end
    return members
  end

  -- A ticket for several names counts only while it could be granted: no vote and no
  -- earlier ticket is in its way on any of them. Otherwise whoever it waits for might
  -- ask for another of its names, and wait behind it for ever.
  function groups.counts(names, ticket)
    local findings = findingsOf(names)
    if findings.counts[ticket.id] == nil and findings.judged < MOST_JUDGED then
      findings.judged = findings.judged + 1
      local members = namesOf(names, ticket, 1)
      local free = members ~= nil
      for _, name in ipairs(members or {}) do
        free = free and not behind(names, name, { kind = kindOf(ticket) }, ticket.id)
      end
      findings.counts[ticket.id] = free
    end
    return findings.counts[ticket.id]
  end

  -- With this name free, a ticket for several may belong in its other names' indexes.
  function groups.reindex(names, name, ticket)
    local findings = findingsOf(names)
    if not name.votes.changed or findings.reindexed[ticket.id] or findings.counts[ticket.id] == nil then return end
    findings.reindexed[ticket.id] = true
    indexSeveral(namesOf(names, ticket, 2) or {}, ticket.id, kindOf(ticket))
  end
end)
