#!lua
-- Appends one batch for each of many leases: the group commit. A refusal of one does not touch the others.
--
-- KEYS     receipt, then a record, a stream and the archiver's queue for each batch
-- ARGV     the request's number, [[fence, acked, turn, count, effects?], ...] as JSON, then the events of each batch
-- Answers  a JSON array with, for each batch, its first seq or why it was refused: "locked", "gone" or a lease fault
--
-- Lua builds a script's functions anew on every call, so the parts that most appends do not need are included
-- inside the functions that need them.
--#include receipt
--#include fence
--#include entry

local function apply_effects(key, effects, first_seq)
--#include effects
  local record = record_at(key, {})
  apply(record, effects, first_seq)
  save(key, record)
end

local function announce(key, queue, bytes, followed, head, events)
--#include stream
  local prefix, sid = string.match(key, '^(.-}:)s:(.*)$')
  if bytes then call_archiver(queue, sid, bytes) end
  if followed then push_to_followers(prefix .. 'log:' .. sid, redis.call('HGET', key, 'incarnation'), head, events) end
end

local call, format, KEYS, ARGV = redis.call, string.format, KEYS, ARGV

local function append(key, stream, queue, item, events)
  local held = call('HMGET', key,
    'fence', 'leaseUntil', 'turn', 'lockUntil', 'lastSeq', 'ownerVersion', 'unarchivedBytes', 'followedUntil')
  if not held[5] then return '"gone"' end
  local turn = (held[3] or 0) + 0
  local fault = lease_fault((held[1] or 0) + 0, (held[2] or 0) + 0, turn, item[1], item[2], item[3])
  if fault then return '"' .. fault .. '"' end
  if held[4] and held[4] + 0 > now then return '"locked"' end

  local first_seq, count, effects = held[5] + 1, item[4], item[5]
  local first = format('%d', first_seq)
  local last = count == 1 and first or format('%d', first_seq + count - 1)
  local head = batch_head(first, count == 1 and '1' or count, held[6] or '0')
  local before = (held[7] or 0) + 0
  local bytes = before + #events
  call('XADD', stream, last .. '-0', 'head', head, 'events', events)
  call('HSET', key, 'lastSeq', last, 'updatedAt', now_text, 'unarchivedBytes', format('%d', bytes),
    'turn', format('%d', item[3] > turn and item[3] or turn + 1))

  if effects and #effects == 1 and effects[1][1] == 'add' then
    call('HINCRBY', key, effects[1][2], format('%d', effects[1][3]))
  elseif effects then
    apply_effects(key, effects, first_seq)
  end
  local followed, due = held[8] and held[8] + 0 > now, needs_archiver(before, bytes)
  if followed or due then announce(key, queue, due and bytes, followed, head, events) end
  return first
end

return once(KEYS[1], ARGV[1], function()
  local items = cjson.decode(ARGV[2])
  for at = 1, #items do
    items[at] = append(KEYS[3 * at - 1], KEYS[3 * at], KEYS[3 * at + 1], items[at], ARGV[2 + at])
  end
  return '[' .. table.concat(items, ',') .. ']'
end)
