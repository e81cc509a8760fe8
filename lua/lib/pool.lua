-- A partition's part in a tenant's pool, as JSON in the field "<pool> <tenant>" of `pools`: a copy of the settings
-- { version, weight, maxRunning? }, and how many permits the partition has ever `received` and `returned`. It may hold
-- as many claimed leases as the difference. The counts only rise, so a message that comes twice or late does no harm.
-- permits.lua hands the permits out.

local function read_pool(pools, name)
  local stored = redis.call('HGET', pools, name)
  return stored and cjson.decode(stored)
end

local function count_running(index, name)
  return redis.call('ZLEXCOUNT', index, '[R ' .. name .. ' ', '(R ' .. name .. '!')
end

local function merge_counts(pool, counts)
  pool.received, pool.returned = math.max(pool.received, counts.received), math.max(pool.returned, counts.returned)
end
