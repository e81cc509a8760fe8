--#include index
--#include transaction

-- Budgets: no step starts under one that is spent, and the session waits with no lease until none over it is.

-- The id of the session whose budget is spent, this one or an ancestor, then the tokens used and the budget.
local function spent_budget(s)
  if not s.parent and not s.budget then return nil end
  trees().note(s._sid, s)
  local sid, used, limit = trees().find_spent(s._sid)
  return sid and unescape(string.match(sid, '/(.*)$')), used, limit
end

local function require_budget(s)
  local id, used, limit = spent_budget(s)
  if id then refuse('BUDGET_SPENT', s, { budgetOf = id, value = used, limit = limit }) end
end
