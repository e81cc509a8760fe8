#!lua flags=allow-oom
-- Puts a record that was rebuilt from the archive into Redis: a cold session's, or one that is being restored.
-- It is put together in parts under a scratch name, the second session, so that nobody sees it half made.
--
-- Request  part (counted from 0), effects
--          last?: this part completes it
--          row?: the cold row that it replaces; without one, the session must not exist
--#include transaction

local SCRATCH_MS = '600000'

return transact(function()
  local scratch_key = KEYS[key_position[request.sessions[2]]]
  local scratch = record_at(scratch_key, { _sid = request.sessions[1] })
  if (tonumber(scratch.parts) or 0) ~= request.part then refuse('DRAFT_LOST', scratch) end
  apply(scratch, request.effects, 0)
  scratch.parts = not request.last and request.part + 1
  save(scratch_key, scratch)
  if not request.last then
    redis.call('PEXPIRE', scratch_key, SCRATCH_MS)
    return
  end

  local sid, key = request.sessions[1], KEYS[key_position[request.sessions[1]]]
  if redis.call('EXISTS', key) == 1 or (redis.call('HGET', COLD, sid) or nil) ~= request.row then
    redis.call('UNLINK', scratch_key)
    return
  end
  redis.call('RENAME', scratch_key, key)
  redis.call('PERSIST', key)
  redis.call('HDEL', COLD, sid)
  local s = load(sid)
  -- What the index holds now, for the commit to replace.
  s.entries = request.row and table.concat(entries_of(s, true), '\n') or ''
  ring(request.prefix .. 'log:' .. sid, '')
end)
