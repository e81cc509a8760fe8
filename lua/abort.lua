#!lua flags=allow-oom
-- Unlocks a handoff that failed, with the version unchanged. It touches no lock but the one that it names.
--
-- Request  lock, reason, details (JSON)
--#include session
--#include transaction

return transact(function()
  local s = open()
  if s.lock == request.lock then unlock(s, request.reason, request.details) end
end)
