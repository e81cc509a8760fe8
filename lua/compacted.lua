#!lua flags=allow-oom
-- Notes that a session's segments up to a watermark have been merged.
--
-- Request  incarnation; archivedSeq and files, as the compactor read them;
--          settled: whether they were merged as far as they can be
--#include transaction

return transact(function()
  local s = load(request.sessions[1])
  if s.incarnation ~= request.incarnation then return end
  if s.archivedSeq == request.archivedSeq and s.files == request.files then
    s.files = request.settled and 1 or 2
  else
    -- Someone else has written a file meanwhile. The count must change, to tell any compactor that is still at work.
    s.files = s.files == 2 and 3 or 2
  end
end)
