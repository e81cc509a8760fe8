#!lua flags=no-writes
-- Counts the offers of each queue, and the claimed leases of each pool and tenant, in some partitions.
--
-- KEYS     their indexes
-- ARGV     JSON: { ranges: [[low, high], ...], rest?: what is left of the ranges in the first key }
-- Answers  JSON: { now, counts?: [[first entry, count], ...], next?: { key: counted from 0, rest } }
--#include clock

local MOST_COUNTS = 200
local request, counts = cjson.decode(ARGV[1]), {}

local function count_all()
  for key, index in ipairs(KEYS) do
    local ranges = key == 1 and request.rest or request.ranges
    for at, range in ipairs(ranges) do
      local low, high = range[1], range[2]
      while true do
        local first = redis.call('ZRANGE', index, low, high, 'BYLEX', 'LIMIT', '0', '1')[1]
        if not first then break end
        if #counts == MOST_COUNTS then return { key = key - 1, rest = { { low, high }, unpack(ranges, at + 1) } } end
        -- '!' is the character after a space.
        low = '(' .. (string.match(first, '^O %S+ %S+ %d') or string.match(first, '^R %S+ %S+')) .. '!'
        counts[#counts + 1] = { first, redis.call('ZLEXCOUNT', index, '[' .. first, low) }
      end
    end
  end
end

local unfinished = count_all()
return cjson.encode({ now = now, counts = counts[1] and counts, next = unfinished })
