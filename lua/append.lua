#!lua
-- Appends one batch for each of many leases: the group commit. A refusal of one does not touch the others.
-- It updates no index, so a batch whose effects touch an indexed field goes by write.lua. It opens a
-- turn all the same, since no entry depends on that while the session is held.
--
-- KEYS     receipt, then a record, a stream and the archiver's queue for each batch, then the `trees` of each partition
--          in which a batch has usage
-- ARGV     the request's number; a line for each batch: "fence acked number count effects", the last as JSON or empty,
--          and for a step of a turn with "turn write" before it, as in turn.lua; then the events of each batch
-- Answers  a JSON array: the time, then for each batch its first seq, a refusal, or 0 for a step that needs turn.lua
--
-- Lua builds a script's functions anew on every call, so the parts that most appends do not need are included
-- inside the functions that need them. Numbers stay text where they can, since converting them is slow.
--#include clock
--#include entry
--#include fence
--#include receipt
--#include writes

local function split_key(key)
  local prefix, name = string.match(key, '^(.-}:)s:(.*)$')
  return prefix, (string.gsub(name, '%%7([BD])', { B = '{', D = '}' }))
end

-- On its first use it is replaced by what it has built.
local function defer_effects(...)
--#include effects
--#include record
  local function defer_tree(key, record)
--#include usage
    local prefix, sid = split_key(key)
    local trees = open_trees(prefix .. 'trees')
    trees.note(sid, record)
    trees.save()
  end
  function defer_effects(key, effects, first_seq, in_tree)
    local record = record_at(key, {})
    apply(record, cjson.decode(effects), first_seq)
    if in_tree and rawget(record, FIELD.usage) then defer_tree(key, record) end
    save(key, record)
  end
  defer_effects(...)
end

local function defer_archiving(key, queue, bytes)
--#include stream
  queue_for_archiver(queue, select(2, split_key(key)), bytes >= FLUSH_BYTES)
end

local call, format, match, KEYS, ARGV = redis.call, string.format, string.match, KEYS, ARGV
local USAGE_FIELDS, NONE = { FIELD.parent, FIELD.budget, FIELD.tokenTotal, FIELD.usage }, {}
local writing

-- Whether turn.lua would only store a step's batch, and then whether it would open the turn first.
local function is_plain_step(key, turn, write)
  local held = call('HMGET', key, FIELD.turnId, FIELD.ackedSeq, FIELD.cancelSeq, FIELD.turnWrite, FIELD.settledInput,
    FIELD.turnWaiting, FIELD.strikes, FIELD.parent, FIELD.budget)
  if held[4] == write or held[5] or held[6] or held[7] or held[8] or held[9] then return false end
  return (held[1] or turn) == turn and (held[2] or 0) + 0 < turn + 0 and (held[3] or 0) + 0 <= turn + 0, not held[1]
end

local function append(key, stream, queue, events, fence, acked, number, count, turn, write, effects)
  local held = call('HMGET', key, FIELD.fence, FIELD.leaseUntil, FIELD.lastWrite, FIELD.lockUntil, FIELD.lastSeq,
    FIELD.ownerVersion, FIELD.unarchivedBytes, FIELD.followedUntil, unpack(USAGE_FIELDS, 1, effects == '' and 0 or 4))
  local last_write = (held[3] or 0) + 0
  local fault = not held[5] and 'gone' or lease_fault(held[1], (held[2] or 0) + 0, last_write, fence, acked + 0, number + 0)
  if fault then return '{"refused":"LEASE_LOST","reason":"' .. fault .. '"}' end
  if held[4] and held[4] + 0 > now then return '{"refused":"SESSION_LOCKED"}' end

  local plain, opens = true, false
  if turn ~= '' then plain, opens = is_plain_step(key, turn, write) end
  if not plain then return '0' end

  local first_seq = held[5] + 1
  local first = format('%d', first_seq)
  local last = count == '1' and first or format('%d', first_seq + count - 1)
  local start = first
  if opens then
    events = '{"type":"baton.turn_started","turn":' .. turn .. '}\n' .. events
    first_seq, first, last, count = first_seq + 1, format('%d', first_seq + 1), format('%d', last + 1), format('%d', count + 1)
  end
  local head = batch_head(start, count, held[6] or '0')
  local before = (held[7] or 0) + 0
  local bytes = before + #events
  local others = opens and { FIELD.turnWrite, write, FIELD.turnWriteSeq, first, FIELD.turnId, turn, FIELD.turnFrom, start }
    or turn ~= '' and { FIELD.turnWrite, write, FIELD.turnWriteSeq, first }
  if effects ~= '' then
    -- A model's response, the commonest event with an effect, only adds to the counts of its own record.
    local input, output, read, written = match(effects, '^%[%["use","usage",(%d+),(%d+),(%d+),(%d+)%]%]$')
    local in_tree = held[9] or held[10]
    if input and not in_tree then
      local inputs, outputs, reads, writes = match(held[12] or '0 0 0 0', '(%d+) (%d+) (%d+) (%d+)')
      input, output = input + 0, output + 0
      others = {
        FIELD.tokenTotal, format('%d', (held[11] or 0) + input + output),
        FIELD.usage, format('%d %d %d %d', inputs + input, outputs + output, reads + read, writes + written), unpack(others or NONE),
      }
    else
      defer_effects(key, effects, first_seq, in_tree)
    end
  end
  if needs_archiver(before, bytes) then defer_archiving(key, queue, bytes) end
  if held[8] and held[8] + 0 > now then
    -- The key's braces are escaped as a channel's are, so this spares building `publish`.
    local channel = string.gsub(key, '}:s:', '}:log:', 1)
    defer('SPUBLISH', channel, push_of(call('HGET', key, FIELD.incarnation), head, events))
  end

  writing = true
  call('XADD', stream, last .. '-0', 'head', head, 'events', events)
  bytes, number = format('%d', bytes), number == '0' and format('%d', last_write + 1) or number
  call('HSET', key, FIELD.lastSeq, last, FIELD.updatedAt, now_text, FIELD.unarchivedBytes, bytes, FIELD.lastWrite, number,
    unpack(others or NONE))
  if deferred[1] then run_deferred() end
  return first
end

return once(KEYS[1], ARGV[1], function()
  local answers = {}
  for fence, acked, number, count, turn, write, effects in string.gmatch(ARGV[2], '(%d+) (%d+) (%d+) (%d+) (%d*) ?(%d*)([^\n]*)') do
    local at = #answers + 1
    writing = false
    local ok, answer =
      pcall(append, KEYS[3 * at - 1], KEYS[3 * at], KEYS[3 * at + 1], ARGV[2 + at], fence, acked, number, count, turn, write, effects)
    answers[at] = ok and answer or type(answer) == 'table' and answer.refusal and cjson.encode(answer.refusal)
      or script_failure(answer, writing)
  end
  return '[' .. now_text .. ',' .. table.concat(answers, ',') .. ']'
end)
