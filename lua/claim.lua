#!lua flags=allow-oom
-- A serving host takes an offer: a prepared handoff, which commits here, or a session of its pool that has work.
--
-- Request  host, pool?, ttlMs, maxAttempts, maxCrashes, availableMs: for how long the host has known of no outage
--          agent?: the host runs turns. Its grant says how the turn at hand stands, and brings its records
-- Answers  the grant, or when there is no such offer now { later? }: whether something is due later
--#include clock
--#include entry
--#include finish
--#include grant
--#include handoff
--#include index
--#include json
--#include session
--#include transaction

local MAX_BROUGHT_BYTES = 65536

-- The batches from `seq` on, a head and its events each, if Redis has them all and they are few.
local function batches_from(s, seq)
  if seq <= s.archivedSeq or s.unarchivedBytes > FLUSH_BYTES then return nil end
  local parts, bytes = array({}), 0
  local function bring(head, events)
    parts[#parts + 1], parts[#parts + 2], bytes = head, events, bytes + #events
  end
  local entries = redis.call('XRANGE', s._stream, digits(seq), '+', 'COUNT', '200')
  for _, entry in ipairs(entries) do bring(entry[2][2], entry[2][4]) end
  for _, batch in ipairs(s._batches) do bring(batch[2], batch[3]) end
  return #entries < 200 and bytes <= MAX_BROUGHT_BYTES and parts or nil
end

local function is_spent(s)
  return s.strikes >= request.maxAttempts or math.min(s.crashes, s.strikes) >= request.maxCrashes
end

local function grant_to_host(s, reason)
  local granted = grant(s, reason)
  if not request.agent then return granted end
  local first = s.turnId > 0 and s.turnId or math.max(s.ackedSeq + 1, s.inboxFrom)
  -- Only a finished step or wait is progress in a turn, so its lease is not told to clear the strikes.
  granted.strikes, granted.turn = 0, {
    open = s.turnId > 0 and s.turnId, from = s.turnFrom, first = first, inputSeq = s.inputSeq, settled = s.settledInput,
    failures = s.turnFailures, strikes = s.strikes, spent = is_spent(s), batches = batches_from(s, first),
  }
  return granted
end

return transact(function()
  require_ready()
  local s = peek(request.sessions[1])
  if not s or (s.turnId > 0 and not request.agent) then return end

  if s.lock then
    local mine = s.lockOffer == 'host:' .. escape(request.host)
      or (request.pool and s.lockOffer == 'pool:' .. escape(request.pool))
    if not mine then return end
    local committed = commit_handoff(s, request.host)
    if not committed then return end
    local granted = grant_to_host(s, 'handoff')
    granted.fromHost, granted.note = committed.fromHost, committed.note
    return granted
  end

  if s.holder or s.pool ~= request.pool or not has_work(s) then
    return { later = s.timerAt + s.waitUntil + s.questionUntil > 0 }
  end
  if s.notBefore > now then return { later = true } end
  -- A lease that was last renewed before an outage ended is no sign that its host died.
  if s.wake == 'takeover' and s.renewedAt > now - request.availableMs then
    count_attempt(s, true)
    if request.agent then
      s.turnFailures = s.turnFailures + 1
      log(s, 'baton.attempt_failed', { turn = s.turnId > 0 and s.turnId, error = { message = 'Its host died.' } })
    elseif is_spent(s) then
      return fail(s, encode('Its host died ' .. s.crashes .. ' times in a row without progress.'))
    end
  end
  local granted = grant_to_host(s, s.wake or 'input')
  s.offeredSeq = not request.agent and s.inputSeq > s.ackedSeq and s.ackedSeq + 1 or 0
  return granted
end)
