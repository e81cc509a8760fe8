--#include clock

-- The one ownership check. Returns nothing when the lease may write, and otherwise why not.
--   held_*   what the record says
--   fence    the lease's own
--   acked    the number of the last write that the holder was told is stored
--   number   the number of this write on the lease, or 0 for whichever is next
local function lease_fault(held_fence, held_until, held_last_write, fence, acked, number)
  if held_fence ~= fence then return 'superseded' end
  if held_until <= now then return 'expired' end
  if held_last_write < acked then return 'rolled_back' end
  -- A write that its sender gave up on must not land behind a later one.
  if number > 0 and number <= held_last_write then return 'overtaken' end
end
