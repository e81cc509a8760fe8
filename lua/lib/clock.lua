-- Redis's clock, read once: only it decides when a lease or a lock ends.
local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now = math.floor(now_us / 1000)

-- Lua would write a large number as 1e+14.
local function digits(number)
  return string.format('%d', number)
end

local now_text = digits(now)
