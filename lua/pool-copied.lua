#!lua flags=allow-oom
-- Notes that every partition has a copy of a pool's settings as of `seq`. Until then the reaper goes on copying them.
--
-- Request  seq
--#include transaction

return transact(function()
  local s = load(request.sessions[1])
  if s.incarnation and s.lastSeq == request.seq then s.copied = '1' end
end)
