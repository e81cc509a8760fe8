#!lua flags=allow-oom
-- Acts on a session's passed deadlines: its lock's, its question's, its lifecycle's for an orphan, or a draft's.
-- Also drops the index entry that led here, if the record does not stand behind it.
-- Nothing is done while a restore is due, since no host could have come first.
--
-- Request  availableMs?: for how long the reaper has known of no outage. Without it no orphan is failed
--          entry?, children?: also settle with children that a restore left out of step
--#include clock
--#include finish
--#include index
--#include json
--#include session
--#include transaction
--#include writes

local function reap_orphan(s)
  s.orphanedAt, s.restored = math.max(s.orphanedAt, s.restored and now or now - request.availableMs), false
  local deadline = orphan_deadline(s)
  if deadline and deadline <= now then fail(s, encode('Its host died, and no other took it over.')) end
end

return transact(function()
  require_ready()
  local s = load(request.sessions[1])
  if s.draftUntil > 0 and s.draftUntil <= now then return { deleted = discard(s) } end
  if peek(s._sid) then
    if request.children then open_children(s) end
    if request.availableMs and s.wake == 'takeover' then reap_orphan(s) end
  end
  if request.entry and not is_cold(s) and not string.find(s.entries or '', request.entry, 1, true) then
    defer('ZREM', INDEX, request.entry)
  end
end)
