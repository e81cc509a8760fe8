#!lua flags=allow-oom
-- Keeps a partition's schedule of retention: when to look next at each "<tenant> <project>" that has sessions in it.
-- A transition makes a project due when it lists a session for retention, and adds the project's sid when its policy
-- changes. Each does so with a new negative score, so a pass changes only what is still as it saw it.
--
-- KEYS     schedule, index
-- ARGV     the request as JSON, with any of:
--            due: projects whose policy has changed
--            done: { member, score } of each such change that every partition has been told of
--            next: { member, score, ages } of each project that a pass has looked at. `ages` has, by the letter of an
--                  index, the age at which its policy acts on an entry. With `again` the project stays due
--#include clock
--#include writes

-- A failover may lose the news of a policy.
local LONGEST_MS = 86400000
local SCHEDULE, INDEX, request = KEYS[1], KEYS[2], cjson.decode(ARGV[1])

local function is_as_seen(seen)
  return tonumber(redis.call('ZSCORE', SCHEDULE, seen.member)) == tonumber(seen.score)
end

local function next_time(seen)
  local soonest
  for _, letter in ipairs({ 'I', 'C', 'F' }) do
    local heading = letter .. ' ' .. seen.member
    local oldest = redis.call('ZRANGE', INDEX, '[' .. heading .. ' ', '(' .. heading .. '!', 'BYLEX', 'LIMIT', 0, 1)[1]
    if oldest then
      local due = string.match(oldest, '(%d+) %S+$') + (seen.ages[letter] or math.huge)
      soonest = math.min(soonest or now + LONGEST_MS, due)
    end
  end
  return soonest and (seen.again and now or soonest)
end

local scored, removed = {}, {}
for at, member in ipairs(request.due or {}) do scored[2 * at - 1], scored[2 * at] = digits(-now_us), member end
for from = 1, #scored, 2000 do defer('ZADD', SCHEDULE, 'XX', unpack(scored, from, math.min(#scored, from + 1999))) end
for _, seen in ipairs(request.done or {}) do removed[#removed + 1] = is_as_seen(seen) and seen.member or nil end
for _, seen in ipairs(request.next or {}) do
  if is_as_seen(seen) then
    local time = next_time(seen)
    if not time then
      removed[#removed + 1] = seen.member
    elseif time > now or tonumber(seen.score) < 0 then
      -- A project that stays due, as for a session that must be left alone, costs no write.
      defer('ZADD', SCHEDULE, digits(math.max(time, now)), seen.member)
    end
  end
end
defer_list('ZREM', SCHEDULE, removed)
run_deferred()
return 0
