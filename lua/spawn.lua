#!lua
-- The holder starts a sub-session. If it has started one of that name before, nothing happens.
--
-- Request  lease, child (see lib/spawn.lua), limits
-- Refuses  LEASE_LOST, SESSION_LOCKED, CAPACITY_EXCEEDED, ALREADY_EXISTS, INVALID_TRANSITION
--#include delegate
--#include session
--#include transaction

return transact(function()
  local s = open_as_holder()
  if spawn_once(s, request.child, request.limits) and s.turnId == 0 then s.strikes = 0 end
end)
