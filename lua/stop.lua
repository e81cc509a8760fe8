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
  if has_ended(s, turn) or turn > s.inputSeq then return end
  -- Input that a wait has taken stands for the open turn. If the handler never received it, it is stopped as well.
  local taker = is_listed(s.reservedInput, turn) and s.turnId
  if taker then stop_turn(s, taker, request.reason, request.from) end
  if not has_ended(s, turn) then stop_turn(s, turn, request.reason, request.from) end
  report_if_done(s)
  return { turn = taker or turn }
end)
