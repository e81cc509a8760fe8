--#include clock
--#include writes

-- Telling the archiver and the followers of new batches.
local PUSH_BYTES = 65536

-- The archiver's queue is scored by when a session's oldest unarchived batch was stored. Subtracting URGENT puts
-- the session at the front and keeps that time.
local URGENT = 10000000000000

local function queue_for_archiver(queue, sid, urgent, since)
  since = since or tonumber(redis.call('ZSCORE', queue, sid)) or now
  defer('ZADD', queue, digits(urgent and since > 0 and since - URGENT or since), sid)
end

local function publish(channel, message)
  defer('SPUBLISH', channel, message)
end

local function push_to_followers(channel, incarnation, head, events)
  publish(channel, #events <= PUSH_BYTES and incarnation .. '\n' .. head .. '\n' .. events or '')
end
