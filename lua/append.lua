#!lua
-- Appends one batch for each of many leases: the group commit. A refusal of one does not touch the others.
--
-- KEYS     receipt, then a record, a stream and the archiver's queue for each batch
-- ARGV     the request's number, [[fence, acked, turn, count, effects?], ...] as JSON, then the events of each batch
-- Answers  a JSON array with, for each batch, its first seq or why it was refused: "locked", "gone" or a lease fault
--#include receipt
--#include fence
--#include stream
--#include effects

local function save_with_effects(key, effects, first_seq)
  local record = record_at(key, {})
  apply(record, effects, first_seq)
  save(key, record)
end

local function append(key, stream, queue, item, events, now_text)
  local held = redis.call('HMGET', key,
    'fence', 'leaseUntil', 'turn', 'lockUntil', 'lastSeq', 'ownerVersion', 'unarchivedBytes', 'followedUntil')
  if not held[5] then return '"gone"' end
  local turn = tonumber(held[3]) or 0
  local fault = lease_fault(tonumber(held[1]), tonumber(held[2]) or 0, turn, item[1], item[2], item[3])
  if fault then return '"' .. fault .. '"' end
  if held[4] and tonumber(held[4]) > now then return '"locked"' end

  local first_seq, count = held[5] + 1, item[4]
  local last_seq = digits(first_seq + count - 1)
  local head = batch_head(first_seq, count, held[6] or 0)
  local before = tonumber(held[7]) or 0
  local bytes = before + #events
  redis.call('XADD', stream, last_seq .. '-0', 'head', head, 'events', events)
  redis.call('HSET', key, 'lastSeq', last_seq, 'turn', digits(math.max(item[3], turn + 1)), 'unarchivedBytes', digits(bytes), 'updatedAt', now_text)
  if item[5] then save_with_effects(key, item[5], first_seq) end

  local followed = held[8] and tonumber(held[8]) > now
  if followed or needs_archiver(before, bytes) then
    local prefix, sid = string.match(key, '^(.-}:)s:(.*)$')
    if needs_archiver(before, bytes) then call_archiver(queue, sid, bytes) end
    if followed then push_to_followers(prefix .. 'log:' .. sid, redis.call('HGET', key, 'incarnation'), head, events) end
  end
  return count == 1 and last_seq or digits(first_seq)
end

return once(KEYS[1], ARGV[1], function()
  local answers, now_text = {}, digits(now)
  for at, item in ipairs(cjson.decode(ARGV[2])) do
    answers[at] = append(KEYS[3 * at - 1], KEYS[3 * at], KEYS[3 * at + 1], item, ARGV[2 + at], now_text)
  end
  return '[' .. table.concat(answers, ',') .. ']'
end)
