#!lua flags=no-writes
-- Reads fields of the records of one partition.
--
-- KEYS     ready, cold, then a record for each session
-- ARGV     the fields as JSON ([] for all), then each session's sid
-- Answers  JSON: { now, ready, sessions }, with for each session { fields }, { row } when it is cold, or {}
--#include clock

local fields, sessions = cjson.decode(ARGV[1]), {}

local function read(key)
  local values = {}
  if #fields == 0 then
    local flat = redis.call('HGETALL', key)
    for at = 1, #flat, 2 do values[flat[at]] = flat[at + 1] end
  else
    for at, value in ipairs(redis.call('HMGET', key, unpack(fields))) do values[fields[at]] = value or nil end
  end
  return values
end

for at = 3, #KEYS do
  if redis.call('EXISTS', KEYS[at]) == 0 then
    sessions[at - 2] = { row = redis.call('HGET', KEYS[2], ARGV[at - 1]) or nil }
  else
    sessions[at - 2] = { fields = read(KEYS[at]) }
  end
end
return cjson.encode({ now = now, ready = redis.call('EXISTS', KEYS[1]) == 1, sessions = sessions })
