-- Changes to the sorted lists. They stay in memory until saveList.

--include nodes
--include posts
--include writes

local function link(list, before, behind)
  local beforeID, behindID = before and before.id or NONE, behind and behind.id or NONE
  if before then before.next, before.changed = behindID, true else list.first = behindID end
  if behind then behind.prev, behind.changed = beforeID, true else list.last = beforeID end
end

local function remove(list, node)
  link(list, nodeAt(list, node.prev), nodeAt(list, node.next))
  node.removed, list.changed = true, true
end

-- Returns the last node that sorts at or before a value, or nil. A new deadline or
-- ticket nearly always belongs at the end.
local function lastUpTo(list, value)
  local last, by = nodeAt(list, list.last), list.sortBy
  if not last or last[by] <= value then return last end
  if nodeAt(list, list.first)[by] > value then return nil end
  return searchByPosts(list, value)
end

-- Adds a node, or replaces the one with its id. One that sorts as before keeps its place among
-- its equals, or a walk that had paused at it would miss those.
local function put(list, id, deadline, body)
  local old, by = nodeAt(list, id), list.sortBy
  list.changed = true
  if old and (by == 'id' or old.deadline == deadline) then
    old.deadline, old.body, old.changed = deadline, body, true
    return
  end
  if old then remove(list, old) end
  local node = { id = id, deadline = deadline, body = body, changed = true, stored = list.nodes[id] and list.nodes[id].stored }
  local before = lastUpTo(list, node[by])
  local behind = nodeAt(list, before and before.next or list.first)
  list.nodes[id] = node
  link(list, before, node)
  link(list, node, behind)
end

-- Any number of nodes can expire at once, and removing them all would stall the server. So a script
-- removes only so many. When those are used up, each search may still remove OWN_REMOVALS. That is
-- more than a request adds, so a list cannot grow without bound.
local removalsLeft, OWN_REMOVALS = 256, 2

local function expire(list, node)
  remove(list, node)
  list.vacated = true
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

-- Queues the list's changes for the next flush. The node except gets no field of its own: it is a
-- name's only vote, which is stored in the name's record.
local function saveList(list, except)
  savePosts(list)
  for id, node in pairs(list.nodes) do
    if node and (node.removed or node == except) then
      if node.stored then drop(nodeField(list, id)) end
    elseif node and (node.changed or not node.stored) then
      write(nodeField(list, id), node.deadline .. ' ' .. node.prev .. ' ' .. node.next .. ' ' .. node.body)
    end
  end
end
