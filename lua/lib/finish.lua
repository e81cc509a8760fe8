--#include clock
--#include effects
--#include index
--#include input
--#include json
--#include session
--#include timers
--#include transaction
--#include turn
--#include waits

-- How turns and sub-sessions end, and how failing and cancelling travel through a tree.

local cancel

local function is_open_child(s)
  return s.parent and s.finishedAt == 0
end

local function failed_report(narrative)
  return '{"outcome":"failed","narrative":' .. narrative .. ',"decisions":[],"deliverables":[]}'
end

local function open_if_any(sid)
  return exists(load(sid)) and open(sid)
end

-- Only a parent that waits is told: after a restore, a child may finish again whose parent already has its report.
local function tell_parent(parent, sid, status, report)
  local name = string.sub(sid, #parent._sid + 2)
  if not string.find(' ' .. (parent.openChildren or '') .. ' ', ' ' .. name .. ' ', 1, true) then return end
  local fields = { child = parent.id .. '~' .. unescape(name), status = status, report = raw(report) }
  local waits = waits_of(parent)
  local wait = find_wait(waits, 'child', name)
  if wait then
    end_wait(parent, wait, 'baton.child_finished', fields)
    set_waits(parent, waits)
  else
    deliver(parent, 'baton.child_finished', fields)
  end
  apply(parent, { { 'unlist', 'openChildren', name }, { 'unlist', 'broadcastChildren', name } })
end

-- The children that are still at work. Sessions reach the archive one by one, so after a restore a parent may be
-- waiting for a child that has finished or was never archived. It is told here.
local function open_children(s)
  local children = {}
  for _, sid in ipairs(child_sids({ s }, 'openChildren')) do
    local child = open_if_any(sid)
    if not child then
      tell_parent(s, sid, 'failed', failed_report('"It was lost with Redis before it reached the archive."'))
    elseif child.finishedAt > 0 then
      tell_parent(s, sid, child.childStatus, child.report)
    else
      children[#children + 1] = child
    end
  end
  return children
end

local function cancel_children(s, reason, from)
  for _, child in ipairs(open_children(s)) do cancel(child, reason, from) end
end

-- Seals the child's report (JSON), and gives it to the parent as input. Returns the parent, unless that was lost.
local function finish(s, status, report)
  local parent = open_if_any(s.parent)
  if s.question then
    log(s, 'baton.question_expired', { question = s.question })
    close_question(s)
  end
  log(s, 'baton.finished', { status = status, report = raw(report) })
  s.childStatus, s.report, s.finishedAt, s.turnReport = status, report, now, false
  if parent then tell_parent(parent, s._sid, status, report) end
  return parent
end

local function finish_as_failed(s, report, cancelled)
  local parent = finish(s, 'failed', report)
  if parent and s.failFast and not cancelled then
    cancel_children(parent, encode('Its sibling ' .. s.id .. ' failed.'), COORDINATOR)
  end
end

-- Cancels the children that these waits are for. Their reports end the waits, and so start no turn.
local function cancel_awaited(s, waits, reason, from)
  local awaited = {}
  for _, wait in ipairs(waits) do
    if wait.kind == 'child' then awaited[s._sid .. '~' .. wait.ref] = true end
  end
  for _, child in ipairs(next(awaited) and open_children(s) or {}) do
    if awaited[child._sid] then cancel(child, reason, from) end
  end
end

local function end_turn(s, turn, outcome, from)
  if s.turnId == turn then cancel_awaited(s, waits_of(s), encode('The turn that waited for it has ended.'), from) end
  close_turn(s, turn, outcome, from)
end

-- `reason` is a JSON string.
local function stop_turn(s, turn, reason, from)
  if s.lock and cjson.decode(s.lockPlan).turn == turn then unlock(s, 'cancelled') end
  end_turn(s, turn, { status = 'stopped', error = { message = raw(reason) } }, from)
  s.stopSeq = s.holder and s.lastSeq or 0
end

-- A sub-session that an agent serves reports when a turn has ended and nothing is left that would start another.
-- Until then `turnReport` has the report of the last turn that ran, unless that was stopped.
local function report_if_done(s)
  if not is_open_child(s) or s.turnId > 0 or s.inputSeq > s.ackedSeq or s.openChildren or s.timers then return end
  local report = s.turnReport
  if report and string.find(report, '^{"outcome":"succeeded"') then
    return finish(s, s.mergeBack and 'awaiting_merge' or 'idle', report)
  end
  finish_as_failed(s, report or failed_report('"Its last turn was stopped."'), not report)
end

-- `reason` is a JSON string. Returns the seq of the cancellation.
cancel = function(s, reason, from)
  if s.turnId > 0 then stop_turn(s, s.turnId, reason, from) end
  clear_timers(s, nil, from)
  end_budget_wait(s)
  s.cancelSeq = deliver(s, 'baton.cancelled', { reason = raw(reason), question = s.question }, from)
  close_question(s)
  if not s.holder then interrupt_run(s) end
  cancel_children(s, reason, from)
  if is_open_child(s) then
    -- Its commit would offer the child again, or give it children of its own.
    if s.lock then unlock(s, 'cancelled') end
    log(s, 'baton.failed', { reason = raw(reason) })
    s.failure = reason
    finish_as_failed(s, failed_report(reason), true)
  end
  return s.cancelSeq
end

-- Gives the session up: it is offered no more. `reason` is a JSON string.
local function fail(s, reason)
  if s.turnId > 0 then end_turn(s, s.turnId, { status = 'failed', error = { message = raw(reason) } }) end
  log(s, 'baton.failed', { reason = raw(reason) })
  s.failure, s.strikes, s._orders.flush = reason, 0, true
  if fails_as_orphan(s) then
    log(s, 'baton.state_changed', { from = s.state, to = 'failed' })
    s.state = 'failed'
  end
  cancel_children(s, reason, COORDINATOR)
  if is_open_child(s) then finish_as_failed(s, failed_report(reason)) end
end

-- Counts an attempt that ended without progress. Progress clears only `strikes`.
local function count_attempt(s, crashed)
  s.crashes = math.min(s.crashes, s.strikes) + (crashed and 1 or 0)
  s.strikes = s.strikes + 1
end
