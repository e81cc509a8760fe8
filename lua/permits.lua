#!lua flags=allow-oom
-- Hands a tenant's `maxRunning` out to the partitions, as permits. A permit is out from here until its partition has
-- given it back (pool.lua), so the leases of all partitions never add up to more, and nothing needs two slots at once.
--
-- KEYS     the record of the pool's settings, the counts: "<received> <returned>" for each partition, ready
-- ARGV     JSON: { reports: [{ partition, received, returned }], wants?: a partition, audit?: always ask for one }
-- Answers  JSON: { permit }: the partition's counts, for its claim to bring, and a version that only later settings sort after
--                { audit }: there is none. Once in a while, one caller is to ask these partitions for what they can spare
--                { wanted }: without `wants`, whether a permit is free that somebody was refused
--#include clock

local AUDIT_MS, WANTED_MS = 2000, 10000
local key, request = KEYS[2], cjson.decode(ARGV[1])
local record = redis.call('HMGET', KEYS[1], FIELD.settings, FIELD.lastSeq, FIELD.updatedAt)
local limit = record[1] and cjson.decode(record[1]).maxRunning or math.huge
-- While a restore is due, the settings and the counts may be missing or old.
if redis.call('EXISTS', KEYS[3]) == 0 then limit = 0 end

local counts, refused_at, stored = {}, 0, redis.call('HGETALL', key)
for at = 1, #stored, 2 do
  local partition, received, returned = tonumber(stored[at]), string.match(stored[at + 1], '^(%d+) (%d+)$')
  if partition then
    counts[partition] = { partition = partition, received = received + 0, returned = returned + 0 }
  else
    refused_at = stored[at + 1] + 0
  end
end

local function raise(partition, received, returned)
  local own = counts[partition] or { partition = partition, received = 0, returned = 0 }
  if received <= own.received and returned <= own.returned then return end
  own.received, own.returned, counts[partition] = math.max(own.received, received), math.max(own.returned, returned), own
  redis.call('HSET', key, partition, digits(own.received) .. ' ' .. digits(own.returned))
end

for _, report in ipairs(request.reports) do raise(report.partition, report.received, report.returned) end
local out, holding = 0, {}
for _, own in pairs(counts) do
  out = out + own.received - own.returned
  if own.received > own.returned then holding[#holding + 1] = own end
end

if not request.wants then
  return cjson.encode({ wanted = out < limit and refused_at > now - WANTED_MS, audit = request.audit and holding[1] and holding })
end
if out < limit then
  raise(request.wants, (counts[request.wants] or { received = 0 }).received + 1, 0)
  local permit = counts[request.wants]
  -- By the clock, so that it is also good where a partition has a copy of settings that a failover has lost.
  permit.version = string.format('%013d %013d', math.max(now, (record[3] or 0) + 0), record[2] or 0)
  return cjson.encode({ permit = permit })
end
if refused_at > now - AUDIT_MS and not request.audit then return '{}' end
redis.call('HSET', key, 'refusedAt', now_text)
return cjson.encode({ audit = holding[1] and holding })
