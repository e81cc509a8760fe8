#!lua flags=allow-oom
-- Takes a prepared handoff on: commits it, or offers it to its host or pool. Called again, it says how things stand.
--
-- Request  lock, prepared?
-- Answers  { ownerVersion }, { pendingMs, offered? }, or {} when the lock has ended and the log says how
--#include clock
--#include handoff
--#include session
--#include transaction

return transact(function()
  local s = open()
  if s.lock ~= request.lock then return { ownerVersion = s.lastLock == request.lock and s.lastLockVersion } end
  if s.lockOffer or not request.prepared then return { pendingMs = s.lockUntil - now, offered = s.lockOffer and true } end
  return offer_or_commit(s)
end)
