#!lua
-- Adds one batch, with the conditions and the index updates that append.lua leaves out.
--
-- Request  batch, and who writes:
--            lease          the holder
--            from           anyone; the batch is marked as theirs. With `pool`, input wakes that pool
--            neither        anyone, while nobody holds the session
--          actorKey?, trace?, expectedSeq?, ack?, expect?: fields and the values that they must have
--          seenAt?: the time of the record that the writer knows as `expectedSeq`
-- Answers  { firstSeq, lastSeq, at, failure? }, without the acknowledgement that begins a batch with `ack`
-- Refuses  LEASE_LOST, LEASE_HELD, SESSION_LOCKED, READ_ONLY, SEQ_CONFLICT, ACK_AHEAD, UNEXPECTED
--#include clock
--#include json
--#include session
--#include transaction

return transact(function()
  local s = request.lease and open_as_holder() or open()
  if not request.lease and not request.from then
    require_unlocked(s)
    require_free(s)
  end
  require_writer(s, request.actorKey)
  if request.expectedSeq and request.expectedSeq ~= s.lastSeq then
    refuse('SEQ_CONFLICT', s, { expected = request.expectedSeq, actual = s.lastSeq })
  end
  if request.seenAt and request.seenAt < s.updatedAt then
    refuse('SEQ_CONFLICT', s, { reason = 'rolled_back', expected = request.expectedSeq, actual = s.lastSeq })
  end
  if request.ack and request.ack > s.lastSeq then refuse('ACK_AHEAD', s, { expected = request.ack, actual = s.lastSeq }) end
  for _, expected in ipairs(request.expect or {}) do
    if s[expected[1]] ~= expected[2] then refuse('UNEXPECTED', s, { reason = expected[1] }) end
  end

  local from = request.from
  -- Work in progress stays with the pool that has it.
  if request.pool and request.pool ~= s.pool and not (s.pool and (s.holder or s.wake)) then
    s.pool = request.pool
    from = string.sub(from, 1, -2) .. ',"pool":' .. encode(s.pool) .. '}'
  end
  if from and not s.wake then s.notBefore, s.stalls = 0, 0 end
  if request.trace and not s.holder then s.trace = request.trace end
  local first_seq = write(s, request.batch, from) + (request.ack and 1 or 0)
  return { firstSeq = first_seq, lastSeq = s.lastSeq, at = now, failure = from and raw(s.failure) }
end)
