#!lua flags=allow-oom
-- Anyone ends one turn, running, waiting or queued, as stopped. From here on turn.lua admits nothing of it.
--
-- Request  turn (0 for none), reason (JSON), from, actorKey?
-- Answers  { turn }, or {} when it has no outcome left to get
-- Refuses  READ_ONLY
--#include finish
--#include session
--#include transaction
--#include turn

return transact(function()
  local s, turn = open(), request.turn
  require_writer(s, request.actorKey)
  if has_ended(s, turn) or turn > s.inputSeq or is_listed(s.reservedInput, turn) then return end
  stop_turn(s, turn, request.reason, request.from)
  report_if_done(s)
  return { turn = turn }
end)
