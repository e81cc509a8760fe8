#!lua flags=allow-oom
-- The holder is about to read input that came during its lease. This counts as one of its writes, and comes after that
-- input. So a failover that loses the input loses this too, and the lease with it, before an acknowledgement can cover
-- other input that was given the same seq.
--
-- Request  lease
-- Answers  { inputSeq: how far it may read, lastWrite }
-- Refuses  LEASE_LOST
--#include session
--#include transaction

return transact(function()
  local s = open_under_lease()
  return { inputSeq = s.inputSeq, lastWrite = s.lastWrite }
end)
