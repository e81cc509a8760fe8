--#include budget
--#include session
--#include transaction

-- Nothing is logged for this. A restore brings the wait back, and checks it again.
local function recheck_budget(s)
  if not s.budgetWait then return end
  local id = spent_budget(s)
  if id then s.budgetWait = id else end_budget_wait(s) end
end

-- The session's budget has changed, which may end its wait and those of its descendants.
local function recheck_tree(s)
  local sids = {}
  trees().note(s._sid, s)
  -- DEL is the character after '~'.
  for at, entry in ipairs(redis.call('ZRANGE', INDEX, '[B ' .. s._sid .. '~', '(B ' .. s._sid .. '\127', 'BYLEX')) do
    sids[at] = string.sub(entry, 3)
  end
  declare(sids)
  recheck_budget(s)
  for _, sid in ipairs(sids) do recheck_budget(load(sid)) end
end
