--#include clock
--#include input
--#include json
--#include transaction
--#include waits

-- A timer is input that arrives later. `timers` is a JSON array of { name, at, pool?, id }, earliest first, and
-- `timer:<name>` has each one's event, and on a second line that event's effects.

local function timers_of(s)
  return s.timers and cjson.decode(s.timers) or {}
end

-- Stores the timers that `ends` does not pick.
local function set_timers(s, timers, ends)
  local kept = {}
  for _, timer in ipairs(timers) do
    if ends and ends(timer) then s['timer:' .. timer.name] = false else kept[#kept + 1] = timer end
  end
  s.timers, s.timerAt = #kept > 0 and cjson.encode(kept), kept[1] and kept[1].at or 0
end

-- Clears the timer of this name, or without one all. Returns whether there was any.
local function clear_timers(s, name, from)
  local before = s.lastSeq
  set_timers(s, timers_of(s), function(timer)
    return (name or timer.name) == timer.name and log(s, 'baton.timer_cleared', { name = timer.name }, from)
  end)
  return s.lastSeq > before
end

local function fire_timers(s, through)
  set_timers(s, timers_of(s), function(timer)
    if timer.at > through then return false end
    local events, effects = string.match(s['timer:' .. timer.name], '^(.-)\n(.*)$')
    local from = route_to_pool(s, timer.pool, '{"host":"baton","timer":' .. encode(timer.name) .. ',"timerId":"' .. timer.id .. '"}')
    return store_input(s, { events = events, effects = cjson.decode(effects) }, from)
  end)
end

-- Fires the timers and ends the waits that are due, in the order of their times.
local function run_due(s)
  local function due(at) return at > 0 and at <= now and at or nil end
  while due(s.timerAt) or due(s.waitUntil) do
    if due(s.timerAt) then fire_timers(s, due(s.waitUntil) or now) end
    if due(s.waitUntil) then expire_waits(s, due(s.timerAt) or now) end
  end
end
