-- Signposts into a long list. A linked list has no index, so a node that belongs in the middle would
-- have to walk there, with a Redis call for each step. A search that had far to go therefore leaves
-- posts, which name nodes along its way, and later searches start from the nearest.
--
-- A list's posts are one string of fixed-width entries, in the list's order. Nothing updates a post
-- when its node moves or goes. It is only a hint, and is checked against the node before each use.
--
-- The field is posts:<list>:<key>, and has up to MOST_POSTS entries. Each is a ticket's rank, or else
-- a deadline and a node's id, padded with spaces.

--include nodes
--include writes

local POSTS = OWN .. 'posts:'

-- Other modules use only these. The block keeps the rest out of the scope that all modules share.
local searchByPosts, savePosts, sweepPosts
do
  local WIDTH = ${#rank} -- a ticket's rank, or else a deadline and an id
  local NEARBY, SPACING, MOST_POSTS = 4, 32, 256

  local function postOf(list, node)
    return list.sortBy == 'id' and node.id or node.deadline .. node.id .. string.rep(' ', ${#id} - #node.id)
  end

  local function postAt(text, i) return sub(text, (i - 1) * WIDTH + 1, i * WIDTH) end
  local function without(text, i) return sub(text, 1, (i - 1) * WIDTH) .. sub(text, i * WIDTH + 1) end
  local function idOf(post, byRank) return byRank and post or match(post, '^%S+', ${#record.deadline} + 1) end

  -- Returns how many posts sort at or before a value.
  local function countUpTo(text, value)
    local low, high = 0, #text / WIDTH
    while low < high do
      local middle = math.ceil((low + high) / 2)
      if sub(postAt(text, middle), 1, #value) <= value then low = middle else high = middle - 1 end
    end
    return low
  end

  -- Returns the node of a post, unless that has moved or gone.
  local function follow(list, post)
    local node = nodeAt(list, idOf(post, list.sortBy == 'id'))
    return node and postOf(list, node) == post and node or nil
  end

  -- Finds where to start a search for a value. Returns the posts without the stale ones that it has met,
  -- how many of them sort at or before the value, and the node of the last of those.
  local function startBelow(list, text, value)
    for at = countUpTo(text, value), 1, -1 do
      local node = follow(list, postAt(text, at))
      if node and node[list.sortBy] <= value then return text, at, node end
      text = without(text, at)
    end
    return text, 0, nodeAt(list, list.first)
  end

  local function startAbove(list, text, at, value)
    while at < #text / WIDTH do
      local node = follow(list, postAt(text, at + 1))
      if node and node[list.sortBy] > value then return text, node end
      text = without(text, at + 1)
    end
    return text, nodeAt(list, list.last)
  end

  -- Walks from both sides to the last node at or before a value. Also returns the steps
  -- from each side, and posts for that node and along the way.
  local function closeIn(list, low, high, value)
    local by, below, above, steps = list.sortBy, '', '', 0
    while true do
      high = nodeAt(list, high.prev)
      if high[by] <= value then return high, steps, below .. postOf(list, high) .. above end
      local following = nodeAt(list, low.next)
      if following[by] > value then return low, steps, below .. postOf(list, low) .. above end
      low, steps = following, steps + 1
      if steps % SPACING == 0 then below, above = below .. postOf(list, low), postOf(list, high) .. above end
    end
  end

  local function thinned(text)
    local post = string.rep('.', WIDTH)
    while #text > MOST_POSTS * WIDTH do text = string.gsub(text, '(' .. post .. ')' .. post, '%1') end
    return text
  end

  local function postsField(list) return POSTS .. list.letter .. ':' .. list.key end

  -- Returns the last node that sorts at or before a value, which lies between the list's ends.
  function searchByPosts(list, value)
    list.storedPosts = list.storedPosts or call('HGET', LEDGER, postsField(list)) or ''
    local text, at, low = startBelow(list, list.posts or list.storedPosts, value)
    for _ = 1, at > 0 and NEARBY or 0 do
      local following = nodeAt(list, low.next)
      if following[list.sortBy] > value then
        list.posts = text
        return low
      end
      low = following
    end

    local kept, high = startAbove(list, text, at, value)
    local found, steps, laid = closeIn(list, low, high, value)
    if at > 0 or steps >= NEARBY then
      -- If the nearest post was close by, the new one replaces it. Otherwise each renewal would add one.
      local staying = at > 0 and steps < NEARBY and at - 1 or at
      kept = thinned(sub(kept, 1, staying * WIDTH) .. laid .. sub(kept, at * WIDTH + 1))
    end
    list.posts = kept
    return found
  end

  function savePosts(list)
    if list.posts == list.storedPosts then return end
    if list.posts == '' then drop(postsField(list)) else write(postsField(list), list.posts) end
  end

  -- Drops the posts before the first whose node is live. Those of an older client's index all go.
  function sweepPosts(field, text)
    local letter, key = match(field, '^(%a+):(.*)$', #POSTS + 1)
    local list, byRank = { letter = letter, key = key }, letter == 'ticket'
    for at = 1, #text / WIDTH do
      local post = postAt(text, at)
      local mayStand = byRank or sub(post, ${record.deadline}) > NOW
      local value = mayStand and call('HGET', LEDGER, nodeField(list, idOf(post, byRank)))
      if value and sub(value, ${record.deadline}) > NOW then
        if at > 1 then write(field, sub(text, (at - 1) * WIDTH + 1)) end
        return
      end
    end
    drop(field)
  end
end
