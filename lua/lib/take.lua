--#include budget
--#include clock
--#include entry
--#include finish
--#include grant
--#include index
--#include json
--#include record
--#include text
--#include transaction

-- Giving a session to a serving host, on the terms that claim.lua lists.

-- The batches from `seq` on, a head and its events each, if Redis has them all and they are few.
local function batches_from(s, seq)
  local MAX_BROUGHT_BYTES = 65536
  if seq <= s.archivedSeq or s.unarchivedBytes > FLUSH_BYTES then return nil end
  local parts, bytes = {}, 0
  local function bring(head, events)
    parts[#parts + 1], parts[#parts + 2], bytes = head, events, bytes + #events
  end
  local entries = redis.call('XRANGE', s._stream, digits(seq), '+', 'COUNT', '200')
  for _, entry in ipairs(entries) do bring(entry[2][2], entry[2][4]) end
  for _, batch in ipairs(s._batches) do bring(head_of(batch), batch.events) end
  return #entries < 200 and bytes <= MAX_BROUGHT_BYTES and parts or nil
end

local function is_spent(s)
  return s.strikes >= request.maxAttempts or math.min(s.crashes, s.strikes) >= request.maxCrashes
end

local function grant_to_host(s, reason)
  local granted = grant(s, reason)
  s.claimed = request.pool or false
  if not request.agent then return granted end
  local first = s.turnId > 0 and s.turnId or math.max(s.ackedSeq + 1, s.inboxFrom)
  -- Only the first grant brings any.
  local batches = request.brought == nil and batches_from(s, first)
  request.brought = request.brought or batches or false
  -- Only a finished step or wait is progress in a turn, so its lease is not told to clear the strikes.
  granted.strikes, granted.turn = 0, {
    open = s.turnId > 0 and s.turnId, from = s.turnFrom, first = first, inputSeq = s.inputSeq, settled = s.settledInput,
    failures = s.turnFailures, strikes = s.strikes, spent = is_spent(s), batchesOmitted = batches and true,
    budgeted = (s.parent or s.budget) and true, overBudget = spent_budget(s) and true,
  }
  return granted
end

local function is_mine(s)
  if s.turnId > 0 and not request.agent then return false end
  if not s.lock then return s.pool == request.pool and is_offered(s) end
  for _, sibling in ipairs(s.pool ~= request.pool and request.siblings or {}) do
    if sibling.pool == s.pool and (sibling.agent or s.turnId == 0) then return false end
  end
  return s.lockOffer == 'host:' .. escape(request.host) or (request.pool and s.lockOffer == 'pool:' .. escape(request.pool))
end

local function take_work(s)
  preload(s, FIELD.lostHolder, FIELD.childStatus, FIELD.strikes, FIELD.crashes, FIELD.trace, FIELD.inboxFrom, FIELD.archivedSeq,
    FIELD.turnFrom, FIELD.settledInput, FIELD.turnFailures)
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
end

-- A request that is sent again brings no records, and its host reads them.
local function with_batches(answer)
  return with_text(answer, 'batches', function() return request.brought and cjson.encode(request.brought) end)
end
