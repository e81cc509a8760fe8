#!lua flags=allow-oom
-- Acts on a session's passed deadlines: its lock's, its question's, its lifecycle's for an orphan, or a draft's.
-- Also drops the index entry that led here, if the record does not stand behind it.
--
-- Request  entry?, children?: also settle with children that a restore left out of step
--#include clock
--#include finish
--#include index
--#include json
--#include session
--#include transaction
--#include writes

return transact(function()
  local s = load(request.sessions[1])
  if s.draftUntil > 0 and s.draftUntil <= now then return { deleted = discard(s) } end
  if peek(s._sid) then
    if request.children then open_children(s) end
    local deadline = not s.holder and orphan_deadline(s)
    if deadline and deadline <= now then fail(s, encode('Its host died, and no other took it over.')) end
  end
  if request.entry and not is_cold(s) and not string.find(s.entries or '', request.entry, 1, true) then
    defer('ZREM', INDEX, request.entry)
  end
end)
