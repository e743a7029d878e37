-- The nodes of the doubly linked lists inside the ledger. Each is a field of its own, so that
-- a request costs the same beside ten readers or waiters as beside ten thousand.
-- A node is { id, deadline, body }. Tickets sort by id, all else by deadline.
--
-- Its field is <list>:<id>:<key>, where the list is vote, ticket or tombstone. The value is its
-- deadline, the previous id, the next id and its body, with spaces between them.

--include batch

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
