#!lua
-- The test fleet's clock. It brings a session up to now and says how it stands, after it has done one of these if asked.
-- Only `agent-baton/testing` loads it.
--
-- Request  move { times, ms }: makes these due times earlier. Any other was set since, and counts from the new time
--          deadHost: ends this host's lease, as if its time had run out
-- Answers  { now, lastSeq, times: what is due later, holder?, offeredTo?: who should take it now }
--#include clock
--#include index
--#include json
--#include session
--#include timers
--#include transaction
--#include waits

local function move(s, times, ms)
  local listed = {}
  for _, at in ipairs(times) do listed[at] = true end
  local function moved(at) return listed[at] and at - ms or at end

  local waits, timers = waits_of(s), timers_of(s)
  for _, wait in ipairs(waits) do wait.at = wait.at and moved(wait.at) end
  for position, timer in ipairs(timers) do timer.at, timer.position = moved(timer.at), position end
  table.sort(timers, function(a, b) return a.at < b.at or (a.at == b.at and a.position < b.position) end)
  for _, timer in ipairs(timers) do timer.position = nil end
  set_waits(s, waits)
  set_timers(s, timers)
  s.questionUntil, s.notBefore = moved(s.questionUntil), moved(s.notBefore)
end

local function due_times(s)
  local times = array({})
  local function add_time(at) times[#times + 1] = at and at > now and at or nil end
  for _, wait in ipairs(waits_of(s)) do add_time(wait.at) end
  for _, timer in ipairs(timers_of(s)) do add_time(timer.at) end
  add_time(s.questionUntil)
  add_time(s.notBefore)
  return times
end

return transact(function()
  local s = open()
  if request.move then move(s, request.move.times, request.move.ms) end
  if s.holder == request.deadHost then s.leaseUntil, s.renewedAt = now, now end
  expire(s)
  return {
    now = now, lastSeq = s.lastSeq, times = due_times(s), holder = s.holder,
    offeredTo = s.lockOffer or (is_offered(s) and 'pool:' .. escape(s.pool)),
  }
end)
