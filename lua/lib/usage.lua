--#include clock
--#include record
--#include writes

-- What a tree has used, and its budgets. A partition's `trees` hash has an entry for each session that has a parent, a
-- budget or descendants that have used tokens, so that a budget is checked without its ancestors' records, which may be cold.
--
-- An entry is twelve words: 1 if it has a parent, its budget or -1, its own counts, and its descendants'. The counts are
-- tokenTotal, input, output, cache reads and cache writes. It follows from the records in whatever order they are noted.
--
-- It is all in one function, since most scripts never call it, and Lua allows a script only 200 names.
local function open_trees(key)
  local LINKED, BUDGET, OWN, BELOW, COUNTS = 1, 2, 3, 8, 5
  local NO_ENTRY = '0 -1 0 0 0 0 0 0 0 0 0 0'
  local methods, entries, stored = {}, {}, {}

  local function entry_of(sid)
    if not entries[sid] then
      entries[sid], stored[sid] = {}, redis.call('HGET', key, sid) or NO_ENTRY
      for at, word in ipairs(words(stored[sid])) do entries[sid][at] = word + 0 end
    end
    return entries[sid]
  end

  local function above(sid)
    return string.match(sid, '^(.*)~')
  end

  -- Sets the words of an entry up to its descendants' counts, and passes the difference up the tree.
  local function set_own(sid, own)
    local entry, change = entry_of(sid), {}
    for at = 0, COUNTS - 1 do
      local below = entry[BELOW + at]
      change[at] = own[LINKED] * (own[OWN + at] + below) - entry[LINKED] * (entry[OWN + at] + below)
    end
    local passes = own[LINKED] + entry[LINKED] > 0
    for at, word in ipairs(own) do entry[at] = word end
    while passes do
      sid = above(sid)
      entry = entry_of(sid)
      for at = 0, COUNTS - 1 do entry[BELOW + at] = entry[BELOW + at] + change[at] end
      passes = entry[LINKED] == 1
    end
  end

  -- Brings the session's entry, and its ancestors', up to its record. One that is deleted has an empty record.
  function methods.note(sid, s)
    if not s.parent and not s.budget then return set_own(sid, { 0, -1, 0, 0, 0, 0, 0 }) end
    local own = { s.parent and 1 or 0, tonumber(s.budget) or -1, s.tokenTotal }
    for _, count in ipairs(words(s.usage or '0 0 0 0')) do own[#own + 1] = count + 0 end
    set_own(sid, own)
  end

  -- The nearest budget over the session that is spent, if any is: whose it is, the tokens used, and its size.
  function methods.find_spent(sid)
    local entry = entry_of(sid)
    local used = entry[OWN] + entry[BELOW]
    if entry[BUDGET] >= 0 and used >= entry[BUDGET] then return sid, used, entry[BUDGET] end
    if entry[LINKED] == 1 then return methods.find_spent(above(sid)) end
  end

  function methods.save()
    for sid, entry in pairs(entries) do
      for at, word in ipairs(entry) do entry[at] = digits(word) end
      local text = table.concat(entry, ' ')
      if text == stored[sid] then
        -- It was only read.
      elseif text == NO_ENTRY then
        defer('HDEL', key, sid)
      else
        defer('HSET', key, sid, text)
      end
    end
  end

  return methods
end
