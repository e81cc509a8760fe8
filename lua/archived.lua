#!lua flags=allow-oom
-- Moves the watermark past a segment that is on disk, and only then trims. Nothing else trims.
--
-- Request  incarnation, firstSeq, lastSeq, previous, chain, bytes (of its events), lastHead (of its last batch)
-- Answers  { moved }, { gone }, or {} when another archiver was first
--#include transaction

return transact(function()
  local s = load(request.sessions[1])
  if s.incarnation ~= request.incarnation then return { gone = not is_cold(s) } end
  s.flushingUntil = false
  -- After a failover the stream may hold other records under these numbers than the ones that were read.
  local id = digits(request.lastSeq) .. '-0'
  local last = redis.call('XRANGE', s._stream, id, id)[1]
  local follows = s.archivedSeq + 1 == request.firstSeq and (s.chain or '') == request.previous
  if not follows or not last or last[2][2] ~= request.lastHead then
    -- The file may repeat records of others, so compaction is sent for.
    s.files = math.max(s.files, 1) + 1
    return
  end

  s.archivedSeq, s.chain, s.files, s.idleSince = request.lastSeq, request.chain, s.files + 1, s.updatedAt
  s.unarchivedBytes = s.archivedSeq < s.lastSeq and math.max(s.unarchivedBytes - request.bytes, 1) or 0
  s._orders.ring = true
  last_step(function()
    if s.archivedSeq == s.lastSeq then
      redis.call('UNLINK', s._stream)
      redis.call('ZREM', UNARCHIVED, s._sid)
      return
    end
    redis.call('XTRIM', s._stream, 'MINID', digits(s.archivedSeq + 1))
    local oldest = redis.call('XRANGE', s._stream, '-', '+', 'COUNT', '1')[1]
    redis.call('ZADD', UNARCHIVED, string.match(oldest[2][2], '^%d+ %d+ (%d+)'), s._sid)
    if s.unarchivedBytes >= FLUSH_BYTES or not s.holder then hurry_archiver(UNARCHIVED, s._sid) end
  end)
  return { moved = true }
end)
