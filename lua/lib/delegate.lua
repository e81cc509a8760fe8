--#include finish
--#include spawn
--#include transaction

-- Starts a sub-session, and returns whether it is new to its parent.
local function spawn_once(s, planned, limits)
  if s['child:' .. planned.name] then return false end
  require_room(s, 1, limits)
  if load(s._sid .. '~' .. planned.name).parent ~= s._sid then
    spawn(s, planned)
  else
    -- A restore found the child in the archive, but not the parent, which has been created anew.
    write(s, planned.spawned)
    open_children(s)
  end
  return true
end
