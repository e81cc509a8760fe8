--#include clock

-- A batch is one stream entry, whose id is its last seq, so nothing can store, trim or archive a part of it.
-- The head is "first-seq count time owner-version [from]", and the events are JSON, one a line.
local FLUSH_BYTES, PUSH_BYTES = 1048576, 65536

local function batch_head(first_seq, count, owner_version, from)
  local head = string.format('%d %d %d %d', first_seq, count, now, owner_version)
  return from and head .. ' ' .. from or head
end

-- The archiver's queue is scored by when a session's oldest unarchived batch was stored. Subtracting URGENT puts
-- the session at the front and keeps that time.
local URGENT = 10000000000000

local function hurry_archiver(queue, sid)
  local since = tonumber(redis.call('ZSCORE', queue, sid))
  if since and since > 0 then redis.call('ZADD', queue, digits(since - URGENT), sid) end
end

local function needs_archiver(bytes_before, bytes_after)
  return bytes_before == 0 or (bytes_before < FLUSH_BYTES and bytes_after >= FLUSH_BYTES)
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
