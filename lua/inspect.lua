#!lua flags=no-writes
-- Reads fields of the records of one partition.
--
-- KEYS     ready, cold, trees, then a record for each session
-- ARGV     the fields as JSON ([] for all), then each session's sid
-- Answers  JSON: { now, ready, sessions }, with for each session { fields }, { row } when it is cold, or {}.
--          If `treeEntry` is among the fields, each has that beside them, since it is in no record or snapshot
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

local with_tree = string.find(ARGV[1], '"' .. FIELD.treeEntry .. '"', 1, true)
for at = 4, #KEYS do
  local sid, session = ARGV[at - 2], {}
  if redis.call('EXISTS', KEYS[at]) == 0 then
    session.row = redis.call('HGET', KEYS[2], sid) or nil
  else
    session.fields = read(KEYS[at])
  end
  session.treeEntry = with_tree and redis.call('HGET', KEYS[3], sid) or nil
  sessions[at - 3] = session
end
return cjson.encode({ now = now, ready = redis.call('EXISTS', KEYS[1]) == 1, sessions = sessions })
