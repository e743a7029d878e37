-- The notes of the lists of masters that clients use.

--include answers
--include state

-- Replaces them, unless they or the ledger have changed since they were seen. A star stands for
-- the present time.
verbs[${verb.notes}] = function(op)
  local expected, seen, wanted, least = match(op, '^(.-)|(.-)|(.-)|(%d+)$', ${request.arguments})
  if not own or heir or otherList > 0 or version() ~= expected then return ${result.gone} end
  if seen ~= (notes or NO_NOTES) then return ${result.gone} end
  notes = string.gsub(wanted, '%*', NOW)
  call('HSET', LEDGER, NOTES, notes)
  if least > floor then
    floor = least
    if least > top then top = least end
    call('HSET', LEDGER, TOP, top, FLOOR, floor)
  end
end
