#!lua flags=allow-oom
-- Notes that a session's segments up to a watermark have been merged.
--
-- Request  incarnation, archivedSeq, settled: whether they were merged as far as they can be
--#include transaction

return transact(function()
  local s = load(request.sessions[1])
  if s.incarnation ~= request.incarnation then return end
  s.files = (request.settled and s.archivedSeq == request.archivedSeq) and 1 or 2
end)
