#!lua flags=allow-oom
-- A serving host takes an offer: a prepared handoff, which commits here, or a session of its pool that has work.
--
-- Request  host, pool?, ttlMs, maxAttempts, maxCrashes, availableMs: for how long the host has known of no outage
-- Answers  the grant, or {} when there is no such offer now
--#include clock
--#include finish
--#include grant
--#include handoff
--#include index
--#include json
--#include session
--#include transaction

return transact(function()
  require_ready()
  local s = peek(request.sessions[1])
  if not s then return end

  if s.lock then
    local mine = s.lockOffer == 'host:' .. escape(request.host)
      or (request.pool and s.lockOffer == 'pool:' .. escape(request.pool))
    if not mine then return end
    local committed = commit_handoff(s, request.host)
    if not committed then return end
    local granted = grant(s, 'handoff')
    granted.fromHost, granted.note = committed.fromHost, committed.note
    return granted
  end

  if s.holder or s.pool ~= request.pool or not has_work(s) then return end
  if s.notBefore > now then return { pendingMs = s.notBefore - now } end
  -- A lease that was last renewed before an outage ended is no sign that its host died.
  if s.wake == 'takeover' and s.renewedAt > now - request.availableMs then
    count_attempt(s, true)
    if s.strikes >= request.maxAttempts or s.crashes >= request.maxCrashes then
      return fail(s, encode('Its host died ' .. s.crashes .. ' times in a row without progress.'))
    end
  end
  local granted = grant(s, s.wake or 'input')
  s.offeredSeq = s.inputSeq > s.ackedSeq and s.ackedSeq + 1 or 0
  return granted
end)
