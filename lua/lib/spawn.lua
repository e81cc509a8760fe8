--#include draft
--#include move
--#include record
--#include session
--#include transaction

-- Refuses `count` more children than the project's `limits` allow. Finished children take no room.
local function require_room(s, count, limits)
  local function within(dimension, value, limit)
    if value > limit then refuse('CAPACITY_EXCEEDED', s, { dimension = dimension, value = value, limit = limit }) end
  end
  if s.finishedAt > 0 then refuse('INVALID_TRANSITION', s, { reason = 'finished' }) end
  within('depth', s.depth + 1, limits.depth)
  within('width', #words(s.openChildren) + count, limits.width)
end

-- `planned` is { name, nonce, created, input?, from?, spawned }: three batches, of which the last is the parent's.
local function spawn(parent, planned)
  local s = load_over_draft(parent._sid .. '~' .. planned.name)
  create(s, planned.nonce, planned.created)
  if planned.input then write(s, planned.input, planned.from) end
  local pool = pool_moves.pool_for(parent, s.pool)
  if pool ~= s.pool then pool_moves.move(s, s.pool, pool, COORDINATOR) end
  s.trace = parent.trace
  write(parent, planned.spawned)
end
