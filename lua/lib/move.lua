--#include idle
--#include index
--#include json
--#include transaction

-- Moving a session from one pool to another. A host that held it then still runs the old pool's code, so until that
-- lease or lock ends, `moves` says which pool stands for each that the session has left.
-- The functions share a table because Lua allows a script only 200 local names.
local pool_moves = {}

function pool_moves.pool_for(s, pool)
  return pool and s.moves and cjson.decode(s.moves)[pool] or pool
end

-- The same for the target of a handoff.
function pool_moves.target_for(s, target)
  local pool = string.match(target, '^pool:(.*)$')
  return pool and 'pool:' .. escape(pool_moves.pool_for(s, unescape(pool))) or target
end

function pool_moves.note(s, from, to)
  local moves = cjson.decode(s.moves or '{}')
  for left, pool in pairs(moves) do
    if pool == from then moves[left] = to end
  end
  moves[from] = to
  s.moves = cjson.encode(moves)
end

-- Returns whether the session, a timer or a handoff on offer named the pool. `sender` is JSON.
function pool_moves.move(s, from, to, sender)
  local own, timers, timed = s.pool == from, cjson.decode(s.timers or '[]'), false
  for _, timer in ipairs(timers) do
    if timer.pool == from then timer.pool, timed = to, true end
  end
  local offered = s.lockOffer == 'pool:' .. escape(from)
  if not own and not timed and not offered then return false end

  if own then s.pool, sender = to, string.sub(sender, 1, -2) .. ',"pool":' .. encode(to) .. '}' end
  if timed then s.timers = cjson.encode(timers) end
  if offered then s.lockOffer = 'pool:' .. escape(to) end
  if s.holder or s.lock then pool_moves.note(s, from, to) end
  s.activeAt = last_active(s)
  s.movedSeq = log(s, 'baton.moved', { fromPool = from, toPool = to }, sender)
  return true
end
