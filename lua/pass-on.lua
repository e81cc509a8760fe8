#!lua flags=allow-oom
-- A host has no room for offers that it was told of, or stops listening. Another of its group is told instead.
--
-- KEYS     listeners and pools for each partition
-- ARGV     JSON: { group, id, leaves?, partitions: for each { prefix, entries } }. An empty entry asks for a look
--#include listeners

local request = cjson.decode(ARGV[1])
local free, full = request.group .. ' free ' .. request.id, request.group .. ' full ' .. request.id
for at, partition in ipairs(request.partitions) do
  local listeners, pools = KEYS[2 * at - 1], KEYS[2 * at]
  redis.call('ZREM', listeners, free, full)
  if request.leaves then redis.call('HDEL', pools, 'watchedUntil') else redis.call('ZADD', listeners, '0', full) end
  for _, entry in ipairs(partition.entries) do tell_one(listeners, partition.prefix, request.group, entry) end
end
return 0
