#!lua flags=allow-oom
-- Gives a host the lease of a free session. Taking over an expired lease raises ownerVersion.
--
-- Request  host, ttlMs, pool?, actor?, actorKey?, trace?
-- Answers  the grant
-- Refuses  LEASE_HELD, SESSION_LOCKED, READ_ONLY
--#include grant
--#include session
--#include transaction

return transact(function()
  local s = open()
  require_writer(s, request.actorKey)
  require_unlocked(s)
  require_free(s)
  if request.actor and not s.actor then s.actor, s.actorKey = request.actor, request.actorKey end
  s.trace, s.strikes = request.trace or s.trace, 0
  return grant(s, 'acquire')
end)
