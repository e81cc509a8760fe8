#!lua
-- Appends one batch for each of many leases: the group commit. A refusal of one does not touch the others.
--
-- KEYS     receipt, then a record, a stream and the archiver's queue for each batch
-- ARGV     the request's number; a line for each batch: "fence acked turn count effects", the last as JSON or empty;
--          then the events of each batch
-- Answers  a JSON array with, for each batch, its first seq or why it was refused: "locked", "gone" or a lease fault
--
-- Lua builds a script's functions anew on every call, so the parts that most appends do not need are included
-- inside the functions that need them. Numbers stay text where they can, since converting them is slow.
--#include receipt
--#include fence
--#include entry

-- On its first use it is replaced by what it has built.
local function apply_effects(...)
--#include effects
  function apply_effects(key, effects, first_seq)
    local record = record_at(key, {})
    apply(record, cjson.decode(effects), first_seq)
    save(key, record)
  end
  apply_effects(...)
end

local function announce(key, queue, bytes, followed, head, events)
--#include stream
  local prefix, sid = string.match(key, '^(.-}:)s:(.*)$')
  if bytes then call_archiver(queue, sid, bytes) end
  if followed then push_to_followers(prefix .. 'log:' .. sid, redis.call('HGET', key, 'incarnation'), head, events) end
end

local call, format, match, KEYS, ARGV = redis.call, string.format, string.match, KEYS, ARGV

local function append(key, stream, queue, events, fence, acked, turn, count, effects)
  local held = call('HMGET', key,
    'fence', 'leaseUntil', 'turn', 'lockUntil', 'lastSeq', 'ownerVersion', 'unarchivedBytes', 'followedUntil')
  if not held[5] then return '"gone"' end
  local held_turn = (held[3] or 0) + 0
  local fault = lease_fault(held[1], (held[2] or 0) + 0, held_turn, fence, acked + 0, turn + 0)
  if fault then return '"' .. fault .. '"' end
  if held[4] and held[4] + 0 > now then return '"locked"' end

  local first_seq = held[5] + 1
  local first = format('%d', first_seq)
  local last = count == '1' and first or format('%d', first_seq + count - 1)
  local head = batch_head(first, count, held[6] or '0')
  local before = (held[7] or 0) + 0
  local bytes = before + #events
  call('XADD', stream, last .. '-0', 'head', head, 'events', events)
  call('HSET', key, 'lastSeq', last, 'updatedAt', now_text, 'unarchivedBytes', format('%d', bytes),
    'turn', turn == '0' and format('%d', held_turn + 1) or turn)

  if effects ~= '' then
    -- A model's response, the commonest event with an effect, only adds to one count.
    local counter, amount = match(effects, '^%[%["add","(%a+)",(%d+)%]%]$')
    if counter then call('HINCRBY', key, counter, amount) else apply_effects(key, effects, first_seq) end
  end
  local followed, due = held[8] and held[8] + 0 > now, needs_archiver(before, bytes)
  if followed or due then announce(key, queue, due and bytes, followed, head, events) end
  return first
end

return once(KEYS[1], ARGV[1], function()
  local answers = {}
  for fence, acked, turn, count, effects in string.gmatch(ARGV[2], '(%d+) (%d+) (%d+) (%d+) ([^\n]*)') do
    local at = #answers + 1
    answers[at] = append(KEYS[3 * at - 1], KEYS[3 * at], KEYS[3 * at + 1], ARGV[2 + at], fence, acked, turn, count, effects)
  end
  return '[' .. table.concat(answers, ',') .. ']'
end)
