#!lua
-- The holder of a sub-session seals its report, which the parent gets as input. The parent's lock is not touched.
--
-- Request  lease, report (JSON), failed?
-- Refuses  LEASE_LOST, SESSION_LOCKED, INVALID_TRANSITION
--#include finish

return transact(function()
  local s = open_as_holder()
  if not s.parent then refuse('INVALID_TRANSITION', s, { reason = 'not_a_sub_session' }) end
  -- The same report again is a new owner repeating the last one's final step.
  if s.report == request.report then return end
  if s.finishedAt > 0 then refuse('INVALID_TRANSITION', s, { reason = 'finished' }) end
  if request.failed then
    cancel_children(s, encode('Its parent ' .. s.id .. ' failed.'), COORDINATOR)
    return finish_as_failed(s, request.report)
  end
  if s.openChildren then refuse('INVALID_TRANSITION', s, { reason = 'pending_subsession' }) end
  finish(s, s.mergeBack and 'awaiting_merge' or 'idle', request.report)
end)
