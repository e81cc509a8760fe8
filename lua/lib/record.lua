--#include clock

-- A session's record as a table. Fields are read on first use, and an absent one is false. Assignments stay in the
-- table until `save`, so a script that refuses has written nothing. Assign false to delete.
local NUMBERS = {
  lastSeq = true, archivedSeq = true, unarchivedBytes = true, followedUntil = true, files = true, idleSince = true,
  updatedAt = true, draftUntil = true, ownerVersion = true, fence = true, leaseUntil = true, turn = true,
  orphanedAt = true, notBefore = true, strikes = true, stalls = true, lockUntil = true, inputSeq = true,
  ackedSeq = true, questionUntil = true, cancelSeq = true, finishedAt = true, offeredAt = true,
  nextCheckpoint = true,
}

local function decode_field(field, value)
  if NUMBERS[field] then return tonumber(value) or 0 end
  return value
end

local function record_at(key, known)
  local stored = setmetatable(known, {
    __index = function(cache, field)
      cache[field] = decode_field(field, redis.call('HGET', key, field))
      return cache[field]
    end,
  })
  return setmetatable({}, { __index = stored })
end

local function save(key, record)
  local pairs_to_set = {}
  for field, value in pairs(record) do
    if not value or value == 0 then
      redis.call('HDEL', key, field)
    else
      pairs_to_set[#pairs_to_set + 1] = field
      pairs_to_set[#pairs_to_set + 1] = type(value) == 'number' and digits(value) or value
    end
    -- `unpack` fails at 8,000 values.
    if #pairs_to_set == 2000 then
      redis.call('HSET', key, unpack(pairs_to_set))
      pairs_to_set = {}
    end
  end
  if #pairs_to_set > 0 then redis.call('HSET', key, unpack(pairs_to_set)) end
end
