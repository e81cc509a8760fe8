#!lua
-- Anyone cancels a session and its unfinished descendants: questions close, and holders are told to abort their runs.
--
-- Request  reason (JSON), from, actorKey?
-- Answers  { seq }
-- Refuses  READ_ONLY
--#include finish
--#include session
--#include transaction

return transact(function()
  local s = open()
  require_writer(s, request.actorKey)
  return { seq = cancel(s, request.reason, request.from) }
end)
