#!lua flags=allow-oom
-- Acts on what is due in some sessions: the end of a lease, a lock, a pause or a wait, a timer, and the deadline of a
-- question, of a lifecycle's orphan or of a draft. Nothing is done while a restore is due, since no host could have come first.
--
-- Request  entries?: the index entry that led to each session
--          availableMs?: for how long the reaper has known of no outage. Without it no orphan is failed
--          children?: also settle with children that a restore left out of step
--#include clock
--#include finish
--#include index
--#include json
--#include session
--#include transaction

local function reap_orphan(s)
  s.orphanedAt, s.restored = math.max(s.orphanedAt, s.restored and now or now - request.availableMs), false
  local deadline = orphan_deadline(s)
  if deadline and deadline <= now then fail(s, encode('Its host died, and no other took it over.')) end
end

local function reap(sid, entry)
  local s = load(sid)
  if s.draftUntil > 0 and s.draftUntil <= now then return discard(s) end
  if not peek_entry(sid, entry) then return end
  if request.children then open_children(s) end
  if request.availableMs and s.wake == 'takeover' then reap_orphan(s) end
end

return transact(function()
  require_ready()
  for at = 1, request.entries and #request.entries or 1 do reap(request.sessions[at], (request.entries or {})[at]) end
end)
