#!lua flags=allow-oom
-- Renews a host's leases. It is safe to repeat, so it takes no receipt. Held leases cost Redis nothing else, so it does
-- without the frame of a transition, and moves the one index entry that must not be late.
--
-- KEYS     a record and its partition's index for each lease
-- ARGV     "fence acked ttlMs" for each
-- Answers  a JSON array: for each { cancelSeq, stopSeq, lastWrite, due? }, { lost, holder? } or a refusal
--            due   the session needs reap.lua: a deadline has passed, or the lease has been made shorter
--#include clock
--#include fence
--#include writes

local call, find, format, sub, KEYS = redis.call, string.find, string.format, string.sub, KEYS
local answers = {}

local function renew(key, index, fence, acked, ttl_ms)
  local held = call('HMGET', key, FIELD.fence, FIELD.leaseUntil, FIELD.lastWrite, FIELD.cancelSeq, FIELD.stopSeq, FIELD.entries)
  local entries, held_until = held[6], (held[2] or 0) + 0
  local fault = not entries and 'gone' or lease_fault(held[1], held_until, (held[3] or 0) + 0, fence, acked + 0, 0)
  if fault then return cjson.encode({ lost = fault, holder = held_until > now and call('HGET', key, FIELD.holder) or nil }) end

  local lease_until = format('%013d', now + ttl_ms)
  -- The entry of the lease is the first that begins with T, and any other follows it. Plain searches cost far less.
  local at = find(entries, '\nT ', 1, true)
  local leased = at and sub(entries, at + 17, at + 21) == 'lease'
  local other = leased and find(entries, '\nT ', at + 1, true) or not leased and at
  local due = (other and sub(entries, other + 3, other + 15) + 0 <= now) or now + ttl_ms < held_until
  -- An entry that comes early does no harm, so it stays where it is until the next renewal might be too late for it.
  if leased and sub(entries, at + 3, at + 15) + 0 < now + ttl_ms / 2 then
    local last = (find(entries, '\n', at + 1, true) or 0) - 1
    local moved = sub(entries, 1, at + 2) .. lease_until .. sub(entries, at + 16)
    call('ZREM', index, sub(entries, at + 1, last))
    call('ZADD', index, '0', sub(moved, at + 1, last))
    call('HSET', key, FIELD.leaseUntil, lease_until, FIELD.renewedAt, now_text, FIELD.entries, moved)
  else
    call('HSET', key, FIELD.leaseUntil, lease_until, FIELD.renewedAt, now_text)
  end
  return '{"cancelSeq":' .. (held[4] or '0') .. ',"stopSeq":' .. (held[5] or '0') .. ',"lastWrite":' .. (held[3] or '0')
    .. (due and ',"due":true}' or '}')
end

for fence, acked, ttl_ms in string.gmatch(ARGV[1], '(%d+) (%d+) (%d+)') do
  local at = #answers + 1
  local ok, answer = pcall(renew, KEYS[2 * at - 1], KEYS[2 * at], fence, acked, ttl_ms + 0)
  answers[at] = ok and answer or script_failure(answer, false)
end
return '[' .. table.concat(answers, ',') .. ']'
