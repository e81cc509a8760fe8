--#include clock

-- cjson keeps 14 digits and a fence has 16, so answers and events are encoded here. False fields are left out.
local RAW, ARRAY = {}, {}

local function raw(text)
  return text and text ~= '' and setmetatable({ text }, RAW) or false
end

local function array(items)
  return setmetatable(items, ARRAY)
end

local function encode(value)
  local kind = type(value)
  if kind ~= 'table' then return kind == 'number' and digits(value) or cjson.encode(value) end
  local shape = getmetatable(value)
  if shape == RAW then return value[1] end
  local parts = {}
  if shape == ARRAY then
    for at = 1, #value do parts[at] = encode(value[at]) end
    return '[' .. table.concat(parts, ',') .. ']'
  end
  for key, item in pairs(value) do
    if item then parts[#parts + 1] = '"' .. key .. '":' .. encode(item) end
  end
  return '{' .. table.concat(parts, ',') .. '}'
end

local function encode_event(type, fields)
  local rest = string.sub(encode(fields), 2)
  return '{"type":"' .. type .. (rest == '}' and '"' or '",') .. rest
end
