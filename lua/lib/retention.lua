--#include idle
--#include index

-- Why retention must leave the session alone, if it must. It was last written at or before `idle_before`.
local function retention_obstacle(s, idle_before)
  if s.hold then return 'held' end
  if last_active(s) > idle_before then return 'not_idle' end
  if s.archivedSeq < s.lastSeq then return 'not_archived' end
  if s.holder then return 'leased' end
  if s.lock then return 'locked' end
  if s.question then return 'open_question' end
  if s.turnId > 0 then return 'open_turn' end
  if s.budgetWait then return 'budget' end
  if s.timers then return 'timer' end
  if s.openChildren then return 'live_descendant' end
  if (s.pool and has_work(s)) or orphan_deadline(s) then return 'offered' end
end
