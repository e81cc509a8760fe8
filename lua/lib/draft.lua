--#include session

-- A draft is a session that is still being filled, by an import or a fork. Nobody sees it, and it is discarded when
-- its writer stops or its id is created anew.
local DRAFT_MS = 60000

-- The record at `sid`, emptied first if it is a draft.
local function load_over_draft(sid)
  local s = load(sid)
  if s.draftUntil == 0 then return s end
  discard(s)
  local blank = setmetatable(
    { _sid = sid, _key = s._key, _stream = s._stream, _batches = {}, _orders = { replace = true, entries = s.entries } },
    { __index = function(_, field) return decode_field(field, false) end }
  )
  s._orders.remove = false
  loaded[sid] = setmetatable({}, { __index = blank })
  load_order[#load_order + 1] = loaded[sid]
  return loaded[sid]
end
