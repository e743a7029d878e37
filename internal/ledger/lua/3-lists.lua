-- Sorted, doubly linked lists inside the ledger, one field per node, so that a
-- request costs the same beside ten readers or waiters as beside ten thousand.
-- A node is { id, deadline, body }. Tickets sort by id, all else by deadline.

local match = string.match
local NONE = '-'

local function after(ms) return format('%016d', now + ms * 1000) end

local function sized(text) return format('%0${#sized.size}d', #text) .. text end

-- Redis runs the whole script at every call, and makes each function anew. So those that
-- few requests need are defined only when one of them is looked up.
local function atFirstUse(functions, define)
  setmetatable(functions, { __index = function(_, key)
    setmetatable(functions, nil)
    define()
    return functions[key]
  end })
end

-- Writes wait here until the request ends; false deletes the field.
local pending = {}

local function flush()
  local writes, dropped = {}, {}
  for field, value in pairs(pending) do
    if value then
      writes[#writes + 1] = field
      writes[#writes + 1] = value
    else
      dropped[#dropped + 1] = field
    end
  end
  pending = {}
  -- Deleting first lets a release through on a server that is out of memory.
  for i = 1, #dropped, 1000 do call('HDEL', LEDGER, unpack(dropped, i, math.min(i + 999, #dropped))) end
  for i = 1, #writes, 1000 do call('HSET', LEDGER, unpack(writes, i, math.min(i + 999, #writes))) end
end

local function newList(letter, key, first, last, sortBy)
  return { letter = letter, key = key, first = first, last = last, sortBy = sortBy, nodes = {} }
end

local function nodeField(list, id) return OWN .. list.letter .. ':' .. id .. ':' .. list.key end

-- Returns a node, even if it has expired.
local function nodeAt(list, id)
  if id == NONE or list.first == NONE then return nil end
  local node = list.nodes[id]
  if node == nil and list.first == list.last and id ~= list.first then return nil end
  if node == nil then
    local value = call('HGET', LEDGER, nodeField(list, id))
    node = false
    if value then
      local deadline, prev, next, body = match(value, '^(%d+) (%S+) (%S+) (.*)$')
      node = { id = id, deadline = deadline, body = body, prev = prev, next = next, stored = true }
    end
    list.nodes[id] = node
  end
  return node and not node.removed and node or nil
end

-- An expired vote or tombstone may wait in its list to be removed, and is never found.
local function find(list, id)
  local node = nodeAt(list, id)
  return node and (list.sortBy == 'id' or node.deadline > NOW) and node or nil
end

local function link(list, before, behind)
  local beforeID, behindID = before and before.id or NONE, behind and behind.id or NONE
  if before then before.next, before.changed = behindID, true else list.first = behindID end
  if behind then behind.prev, behind.changed = beforeID, true else list.last = beforeID end
end

local function remove(list, node)
  link(list, nodeAt(list, node.prev), nodeAt(list, node.next))
  node.removed, list.changed = true, true
end

local posts = {} -- of 3-posts.lua

-- Returns the last node that sorts at or before a value, or nil. A new deadline or
-- ticket nearly always belongs at the end.
local function lastUpTo(list, value)
  local last, by = nodeAt(list, list.last), list.sortBy
  if not last or last[by] <= value then return last end
  if nodeAt(list, list.first)[by] > value then return nil end
  return posts.search(list, value)
end

-- Adds a node, or replaces the one with its id.
local function put(list, id, deadline, body)
  local old, by = nodeAt(list, id), list.sortBy
  if old and by == 'id' then
    old.deadline, old.body, old.changed = deadline, body, true
    return
  end
  if old then remove(list, old) end
  local node = { id = id, deadline = deadline, body = body, changed = true, stored = list.nodes[id] and list.nodes[id].stored }
  local before = lastUpTo(list, node[by])
  local behind = nodeAt(list, before and before.next or list.first)
  list.nodes[id], list.changed = node, true
  link(list, before, node)
  link(list, node, behind)
end

-- Any number of nodes can expire at once, so a script removes only so many. Beyond that,
-- each search may still remove more than a request adds.
local removalsLeft, OWN_REMOVALS = 256, 2

local function expire(list, node)
  remove(list, node)
  removalsLeft = removalsLeft - 1
  if list.onExpiry then list.onExpiry(node) end
end

local function mayExpireMore(removed) return removed < OWN_REMOVALS or removalsLeft > 0 end

-- A deadline beyond the list's horizon is from before the clock was set back.
local function expired(list, node) return node.deadline <= NOW or list.horizon and node.deadline > list.horizon end

-- Returns the first live node from id on, and removes the expired ones it passes. If those
-- are too many, it returns nil.
local function live(list, id)
  local node, removed = nodeAt(list, id), 0
  while node and expired(list, node) do
    if not mayExpireMore(removed) then return nil end
    expire(list, node)
    node, removed = nodeAt(list, node.next), removed + 1
  end
  return node
end

-- Queues the list's changes, except for a node that its owner stores elsewhere.
local function saveList(list, except)
  for id, node in pairs(list.nodes) do
    if node and (node.removed or node == except) then
      if node.stored then pending[nodeField(list, id)] = false end
    elseif node and (node.changed or not node.stored) then
      pending[nodeField(list, id)] = node.deadline .. ' ' .. node.prev .. ' ' .. node.next .. ' ' .. node.body
    end
  end
end
