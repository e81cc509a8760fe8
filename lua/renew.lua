#!lua flags=allow-oom
-- Renews a host's leases in one partition. It is safe to repeat, so it takes no receipt.
--
-- Request  leases: { fence, acked, ttlMs } for each session
-- Answers  for each { cancelSeq, stopSeq, lastWrite }, or { lost, holder? }
--#include clock
--#include fence
--#include json
--#include session
--#include transaction

return transact(function()
  local answers = array({})
  for at, lease in ipairs(request.leases) do
    local s = load(request.sessions[at])
    local fault = s.incarnation and lease_fault(s.fence, s.leaseUntil, s.lastWrite, lease.fence, lease.acked, 0)
    if fault == nil then
      s.leaseUntil, s.renewedAt = now + lease.ttlMs, now
      expire(s)
      answers[at] = { cancelSeq = s.cancelSeq, stopSeq = s.stopSeq, lastWrite = s.lastWrite }
    else
      answers[at] = { lost = fault or 'gone', holder = s.leaseUntil > now and s.holder }
    end
  end
  return answers
end)
