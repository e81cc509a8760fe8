#!lua
-- The holder starts a sub-session. If it has started one of that name before, nothing happens.
--
-- Request  lease, child (see lib/spawn.lua), limits
-- Refuses  LEASE_LOST, SESSION_LOCKED, CAPACITY_EXCEEDED, ALREADY_EXISTS, INVALID_TRANSITION
--#include finish
--#include session
--#include spawn
--#include transaction

return transact(function()
  local s = open_as_holder()
  if s['child:' .. request.child.name] then return end
  require_room(s, 1, request.limits)
  s.strikes = 0
  local child = load(s._sid .. '~' .. request.child.name)
  if child.parent ~= s._sid then return spawn(s, request.child) end
  -- A restore found the child in the archive, but not the parent, which has been created anew.
  write(s, request.child.spawned)
  open_children(s)
end)
