--#include clock

-- The one ownership check. Returns nothing when the lease may write, and otherwise why not.
--   held_*   what the record says
--   fence    the lease's own
--   acked    the last turn that the holder was told is stored
--   turn     the number of this write on the lease, or 0 for whichever is next
local function lease_fault(held_fence, held_until, held_turn, fence, acked, turn)
  if held_fence ~= fence then return 'superseded' end
  if held_until <= now then return 'expired' end
  if held_turn < acked then return 'rolled_back' end
  -- A write that its sender gave up on must not land behind a later one.
  if turn > 0 and turn <= held_turn then return 'overtaken' end
end
