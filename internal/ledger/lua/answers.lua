-- What the verbs of the upkeep have in common. A verb returns nothing if it is simply done, or
-- else one of the results that result.go lists.

--include batch

local verbs = {}

local function sized(text) return format('%0${#sized.size}d', #text) .. text end

local function begins(text, prefix) return sub(text, 1, #prefix) == prefix end

-- Visits one page of the ledger's fields, and returns the next cursor.
local function scan(cursor, count, visit)
  local page = call('HSCAN', LEDGER, cursor, 'COUNT', count)
  for i = 1, #page[2], 2 do visit(page[2][i], page[2][i + 1]) end
  return page[1]
end

local LIST_OF = { vote = 'votes', ticket = 'tickets', tombstone = 'tombstones' }

-- Returns the list, the id and the key in a node's field, or nil for any other field.
local function parseNodeField(field)
  local letter, id, key = match(field, '^(%a+):([^:]+):(.*)$', #OWN + 1)
  if begins(field, OWN) and LIST_OF[letter] then return LIST_OF[letter], id, key end
end
