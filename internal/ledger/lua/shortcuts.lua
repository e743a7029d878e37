-- What the further shortcuts have in common.

--include shortcut_single

-- Runs a shortcut over the requests that are left. The shortcut returns whether it has done one.
local function takeShortcut(shortcut)
  local left = {}
  for _, request in ipairs(rest) do
    if not shortcut(request, ARGV[request.at]) then left[#left + 1] = request end
  end
  rest = left
end
