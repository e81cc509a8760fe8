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

-- `unpack` fails at 8,000 values, so a long list goes in several commands. An even size keeps pairs together.
local function call_with(command, key, values)
  for from = 1, #values, 2000 do redis.call(command, key, unpack(values, from, math.min(#values, from + 1999))) end
end

local function save(key, record)
  local stored, set, deleted = getmetatable(record).__index, {}, {}
  for field, value in pairs(record) do
    if value == rawget(stored, field) then
      -- It was read, and has not changed.
    elseif not value or value == 0 then
      deleted[#deleted + 1] = field
    else
      set[#set + 1] = field
      set[#set + 1] = type(value) == 'number' and digits(value) or value
    end
  end
  call_with('HDEL', key, deleted)
  call_with('HSET', key, set)
end
