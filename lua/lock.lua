#!lua
-- The first half of a handoff, and its compare-and-set. Without a step to prepare, it goes straight on.
--
-- Request  lock (a new id), host, timeoutMs, plan (JSON, see lib/handoff.lua), to (JSON), prepared?, trace?,
--          lease or (expectedOwnerVersion, force?, actorKey?), and with children: names, limits
-- Answers  { lock, lockSeq } and, if prepared, { ownerVersion } or { pendingMs }
-- Refuses  VERSION_CONFLICT, SESSION_LOCKED, LEASE_HELD, LEASE_LOST, READ_ONLY, HANDOFF_REJECTED, CAPACITY_EXCEEDED
--#include clock
--#include handoff
--#include json
--#include session
--#include spawn
--#include transaction

return transact(function()
  local s = request.lease and open_as_holder() or open()
  if not request.lease and request.expectedOwnerVersion ~= s.ownerVersion then
    refuse('VERSION_CONFLICT', s, { expected = request.expectedOwnerVersion, actual = s.ownerVersion })
  end
  require_unlocked(s)
  require_writer(s, request.actorKey)
  if not request.lease and s.holder ~= request.host and not request.force then require_free(s) end
  local obstacle = (s.run and not s.wake and 'active_run')
    or ((s.question or (s.turnAsks and not request.lease)) and 'pending_hitl')
    or (s.openChildren and 'pending_subsession')
  if obstacle then refuse('HANDOFF_REJECTED', s, { reason = obstacle }) end
  if request.names then
    require_room(s, #request.names, request.limits)
    for _, name in ipairs(request.names) do
      local child = load(s._sid .. '~' .. name)
      if exists(child) then refuse('ALREADY_EXISTS', child) end
    end
  end

  if not s.holder then s.moves = false end
  s.lock, s.lockUntil, s.lockPlan, s.trace = request.lock, now + request.timeoutMs, request.plan, request.trace or s.trace
  local lock_seq = log(s, 'baton.handoff_locked', { lock = s.lock, host = request.lease and s.holder or request.host, to = raw(request.to) })
  local answer = request.prepared and offer_or_commit(s) or {}
  answer.lock, answer.lockSeq = request.lock, lock_seq
  return answer
end)
