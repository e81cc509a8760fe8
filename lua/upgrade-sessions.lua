#!lua flags=allow-oom
-- Makes records of format 1, which have their new names, into records of format 2. It does nothing once the
-- partition is open.
--#include index
--#include session
--#include transaction
--#include writes

-- What format 2 has changed in a record goes here, and must be safe to do twice. Index entries follow by themselves.
-- A cold session has no record to pass: it comes back from a snapshot of format 1, or from its log.
local function fill_in(s)
  local last_write = redis.call('HGET', s._key, 'turn')
  if last_write then
    s.lastWrite = tonumber(last_write)
    defer('HDEL', s._key, 'turn')
  end
end

-- A cold session's row has what its tree and retention's schedule need to know of it.
local function note_cold(s)
  local row, above = cjson.decode(redis.call('HGET', COLD, s._sid)), string.match(s._sid, '^(.*/.*)~')
  tell_retention(string.match(s._sid, '^[^/]*') .. ' ' .. escape(row[4]))
  if above and is_child_of(load(above), s._sid, row[1]) then
    trees().note(s._sid, { parent = above, tokenTotal = row[6] })
  end
end

return transact(function()
  if redis.call('EXISTS', READY) == 1 then return end
  for _, sid in ipairs(request.sessions) do
    local s = load(sid)
    -- A record that expires is half of a thaw or a restore.
    if s.incarnation and redis.call('PTTL', s._key) < 0 then
      fill_in(s)
      -- Any assignment has the entries computed again.
      s.entries, s._orders.rebuilt = s.entries, true
    elseif is_cold(s) then
      note_cold(s)
    end
  end
end)
