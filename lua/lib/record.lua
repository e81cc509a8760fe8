--#include clock
--#include writes

-- A session's record as a table. Fields are read on first use: an absent number is 0, and any other absent field is
-- false. Assignments stay in the table until `save`. Assign 0 or false to delete.
-- src/model/fields.ts declares the fields. They are listed here as text, since a whole table would be built on every call.
local IS_NUMBER = setmetatable({}, {
  __index = function(known, field)
    local word = ' ' .. (string.match(field, '^%a+:') or field) .. ' '
    local is_number = string.find(FIELD_LIST.numbers, word, 1, true) ~= nil
    if not is_number and not string.find(FIELD_LIST.others, word, 1, true) then
      error('the record has no field ' .. field .. ': declare it in src/model/fields.ts')
    end
    known[field] = is_number
    return is_number
  end,
})

local function decode_field(field, value)
  if IS_NUMBER[field] then return value and tonumber(value) or 0 end
  return value
end

-- `known` has the fields that are already read. Without a key, all others are absent.
local function record_at(key, known)
  local stored = setmetatable(known, {
    __index = function(cache, field)
      cache[field] = decode_field(field, key and redis.call('HGET', key, field))
      return cache[field]
    end,
  })
  return setmetatable({}, { __index = stored })
end

-- Reads these fields of a stored record with one command, in place of one for each.
local function preload(record, ...)
  local stored, fields = getmetatable(record).__index, { ... }
  for at, value in ipairs(redis.call('HMGET', record._key, ...)) do
    if rawget(stored, fields[at]) == nil then stored[fields[at]] = decode_field(fields[at], value) end
  end
end

local function words(text)
  local list = {}
  if not text then return list end
  for word in string.gmatch(text, '%S+') do list[#list + 1] = word end
  return list
end

local function save(key, record)
  local stored, set, deleted, count = getmetatable(record).__index, {}, {}, 0
  local rawget, type = rawget, type
  for field, value in pairs(record) do
    if value == rawget(stored, field) then
      -- It was read, and has not changed.
    elseif value == 0 or not value then
      deleted[#deleted + 1] = field
    else
      set[count + 1] = field
      set[count + 2], count = value == now and now_text or type(value) == 'number' and digits(value) or value .. '', count + 2
    end
  end
  defer_list('HDEL', key, deleted)
  defer_list('HSET', key, set)
end
