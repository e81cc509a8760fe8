#!lua flags=allow-oom
-- Ends a restored session's wait for a budget, unless one over it is still spent.
--#include budget-waits
--#include transaction

return transact(function()
  recheck_budget(load(request.sessions[1]))
end)
