#!lua
-- The holder of a sub-session seals its report, which the parent gets as input. The parent's lock is not touched.
-- The report acknowledges the input up to `ack`, so that no crash can have finished work offered again.
--
-- Request  lease, report (JSON), ack, failed?
-- Refuses  LEASE_LOST, SESSION_LOCKED, INVALID_TRANSITION
--#include finish
--#include json
--#include session
--#include transaction

return transact(function()
  local s = open_as_holder()
  if not s.parent then refuse('INVALID_TRANSITION', s, { reason = 'not_a_sub_session' }) end
  -- The same report again is a new owner repeating the last one's final step.
  if s.report == request.report then return end
  if s.finishedAt > 0 then refuse('INVALID_TRANSITION', s, { reason = 'finished' }) end
  local ack = math.min(request.ack, s.turnId > 0 and s.turnId - 1 or s.inputSeq)
  if ack > s.ackedSeq then
    log(s, 'baton.acked', { seq = ack })
    s.ackedSeq = ack
  end
  if request.failed then
    cancel_children(s, encode('Its parent ' .. s.id .. ' failed.'), COORDINATOR)
    return finish_as_failed(s, request.report)
  end
  if s.openChildren then refuse('INVALID_TRANSITION', s, { reason = 'pending_subsession' }) end
  finish(s, s.mergeBack and 'awaiting_merge' or 'idle', request.report)
end)
