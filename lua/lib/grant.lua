--#include clock
--#include json
--#include session
--#include transaction

-- Gives `request.host` a lease of `request.ttlMs`, and returns what its holder needs to know.
local function grant(s, reason)
  local unfinished, from_host = s.wake, s.lostHolder
  if unfinished == 'takeover' then s.ownerVersion, reason = s.ownerVersion + 1, 'takeover' end
  -- The clock keeps a fence from being issued twice when a failover or a restore has lost the last one.
  s.fence = math.max(s.fence + 1, now_us)
  s.holder, s.leaseUntil, s.lastWrite = request.host, now + request.ttlMs, 0
  s.pool, s.moves, s.renewedAt, s.restored = request.pool or s.pool, false, now, false
  s.wake, s.lostHolder, s.orphanedAt, s.notBefore, s.failure = false, false, 0, 0, false
  end_budget_wait(s)
  if s.childStatus == 'pending' then s.childStatus = 'active' end
  log(s, 'baton.acquired', {
    host = s.holder, fence = s.fence, reason = reason, pool = s.pool, fromHost = from_host, actor = raw(request.actor),
  })
  if unfinished then interrupt_run(s) end
  return {
    reason = reason, fence = s.fence, ownerVersion = s.ownerVersion, incarnation = s.incarnation,
    lastSeq = s.lastSeq, cancelSeq = s.cancelSeq, strikes = s.strikes, fromHost = from_host, trace = s.trace,
  }
end
