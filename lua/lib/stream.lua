--#include entry

-- Telling the archiver and the followers of new batches.
local PUSH_BYTES = 65536

-- The archiver's queue is scored by when a session's oldest unarchived batch was stored. Subtracting URGENT puts
-- the session at the front and keeps that time.
local URGENT = 10000000000000

local function hurry_archiver(queue, sid)
  local since = tonumber(redis.call('ZSCORE', queue, sid))
  if since and since > 0 then redis.call('ZADD', queue, digits(since - URGENT), sid) end
end

local function call_archiver(queue, sid, bytes)
  redis.call('ZADD', queue, 'NX', digits(now), sid)
  if bytes >= FLUSH_BYTES then hurry_archiver(queue, sid) end
end

-- A doorbell may fail, as under an ACL without channels, and the write must stand.
local function ring(channel, message)
  redis.pcall('SPUBLISH', channel, message)
end

local function push_to_followers(channel, incarnation, head, events)
  ring(channel, #events <= PUSH_BYTES and incarnation .. '\n' .. head .. '\n' .. events or '')
end
