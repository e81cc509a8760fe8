#!lua flags=allow-oom
-- Begins the upgrade from format 1 by raising the marker, unless a host of that format is running. From then on no
-- process of format 1 can connect.
--
-- KEYS     the marker, the hosts of format 1
-- ARGV     the new marker, or nothing to change nothing
-- Answers  what each running host says of itself
--#include clock

local stored = redis.call('GET', KEYS[1])
local marker = stored and cjson.decode(stored)
if marker and marker.format ~= 1 then return {} end

local running = {}
for _, value in ipairs(redis.call('HVALS', KEYS[2])) do
  local expiry, entry = string.match(value, '^(%d+) (.*)$')
  if tonumber(expiry) > now then running[#running + 1] = entry end
end
if #running == 0 and ARGV[1] and (not marker or marker.identity == cjson.decode(ARGV[1]).identity) then
  redis.call('SET', KEYS[1], ARGV[1])
end
return running
