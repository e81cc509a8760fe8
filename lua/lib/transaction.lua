--#include receipt
--#include effects
--#include stream
--#include json
--#include index

-- The frame of every script that changes sessions, but for append.lua. Redis does not roll back, so a transition
-- changes tables in memory, and `transact` writes them only if nothing was refused.
--
-- KEYS   receipt, idempotency receipt, ready, index, cold, unarchived, then a record and a stream for each session
-- ARGV   the request as JSON: { prefix, sessions, number?, keyed?, ... }, then the events of its batch, if any
-- Answers JSON: the script's own, or { refused, sid, ...facts }. COLD asks for a thaw and NEEDS for more keys.

local RECEIPT, KEY_RECEIPT, READY, INDEX, COLD, UNARCHIVED = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5], KEYS[6]
local IDEMPOTENCY_MS = '86400000'
local PRELOADED = {
  'incarnation', 'kind', 'project', 'entries', 'draftUntil', 'lastSeq', 'updatedAt', 'unarchivedBytes', 'followedUntil',
  'files', 'idleSince', 'ownerVersion', 'holder', 'fence', 'leaseUntil', 'turn', 'pool', 'wake', 'failure', 'lock',
  'lockUntil', 'lockOffer', 'inputSeq', 'ackedSeq', 'cancelSeq', 'question', 'questionUntil', 'state', 'hold',
  'finishedAt', 'offeredAt',
}

local request = cjson.decode(ARGV[1])
local key_position, loaded, load_order, last_steps = {}, {}, {}, {}
for position, sid in ipairs(request.sessions) do key_position[sid] = 5 + 2 * position end

local function refuse(code, s, facts)
  facts = facts or {}
  facts.refused, facts.sid = code, s and s._sid
  error({ refusal = facts })
end

-- Cluster lets a script touch only declared keys, so the client is asked to come again with these.
local function declare(sids)
  for _, sid in ipairs(sids) do
    if not key_position[sid] then refuse('NEEDS', nil, { sids = array(sids) }) end
  end
end

-- The record of a session that may not exist, in which case it has no incarnation.
local function load(sid)
  if loaded[sid] then return loaded[sid] end
  declare({ sid })
  local position = key_position[sid]
  local known = { _sid = sid, _key = KEYS[position], _stream = KEYS[position + 1], _batches = {}, _orders = {} }
  for at, value in ipairs(redis.call('HMGET', known._key, unpack(PRELOADED))) do
    known[PRELOADED[at]] = decode_field(PRELOADED[at], value)
  end
  local s = record_at(known._key, known)
  loaded[sid], load_order[#load_order + 1] = s, s
  return s
end

local function is_cold(s)
  return not s.incarnation and redis.call('HEXISTS', COLD, s._sid) == 1
end

local function require_ready()
  if not request.restoring and redis.call('EXISTS', READY) == 0 then refuse('NOT_READY') end
end

-- Adds a batch { count, effects, events? } to the log, and returns its first seq. `from` marks it as not the owner's.
local function write(s, batch, from)
  local events, first_seq = batch.events or ARGV[2], s.lastSeq + 1
  s.lastSeq, s.updatedAt = s.lastSeq + batch.count, now
  table.insert(s._batches, { s.lastSeq, batch_head(digits(first_seq), batch.count, digits(s.ownerVersion), from), events })
  apply(s, batch.effects, first_seq)
  return first_seq
end

-- Logs one of the coordinator's own events. src/model/replay.ts holds what each means to a restore.
local function log(s, type, fields, from)
  return write(s, { count = 1, effects = {}, events = encode_event(type, fields) }, from)
end

local function last_step(step)
  last_steps[#last_steps + 1] = step
end

local function store_batches(s)
  local before = s.unarchivedBytes
  for _, batch in ipairs(s._batches) do
    redis.call('XADD', s._stream, digits(batch[1]) .. '-0', 'head', batch[2], 'events', batch[3])
    s.unarchivedBytes = s.unarchivedBytes + #batch[3]
    if s.followedUntil > now then
      push_to_followers(request.prefix .. 'log:' .. s._sid, s.incarnation, batch[2], batch[3])
    end
  end
  if needs_archiver(before, s.unarchivedBytes) then call_archiver(UNARCHIVED, s._sid, s.unarchivedBytes) end
  if s._orders.flush then hurry_archiver(UNARCHIVED, s._sid) end
end

local function ring_offers(s, entries)
  for _, entry in ipairs(entries) do
    local target = string.match(entry, '^O (%S+) / ')
    if target and (target == s.lockOffer or not s.holder) then ring(request.prefix .. 'offers:' .. target, s._sid) end
  end
end

local function commit_session(s)
  local orders = s._orders
  if orders.remove or orders.replace then
    reindex(INDEX, orders.entries, {})
    redis.call('UNLINK', s._key, s._stream)
    redis.call('ZREM', UNARCHIVED, s._sid)
  end
  if not orders.remove and next(s) then
    if #s._batches > 0 then store_batches(s) end
    -- An offer keeps its place in the queue while more input arrives.
    local offered = s.lockOffer or (not s.holder and has_work(s))
    if offered and s.offeredAt == 0 then s.offeredAt = now elseif not offered and s.offeredAt > 0 then s.offeredAt = 0 end
    local entries = entries_of(s)
    local added = reindex(INDEX, s.entries, entries)
    s.entries = table.concat(entries, '\n')
    save(s._key, s)
    ring_offers(s, added)
  end
  if orders.remove or orders.ring or #s._batches > 0 then
    local fence = not orders.remove and s.holder and s.fence or 0
    ring(request.prefix .. 'state:' .. s._sid, string.format('%d %d', fence, s.cancelSeq))
  end
end

local function decide(transition, key_outlives_session)
  if request.keyed then
    local incarnation, answer = string.match(redis.call('GET', KEY_RECEIPT) or '', '^(%S*) (.*)$')
    local s = load(request.sessions[1])
    if answer and is_cold(s) then refuse('COLD', s) end
    if answer and (key_outlives_session or incarnation == s.incarnation) then return answer, true end
  end
  return encode(transition() or {})
end

-- A holder is also told its lease's turn, since it may never have heard that the first write was stored.
local function as_repeat(answer)
  local s = load(request.sessions[1])
  local marks = encode({ repeated = true, turn = request.lease and request.lease.fence == s.fence and s.turn })
  return answer == '{}' and marks or string.sub(marks, 1, -2) .. ',' .. string.sub(answer, 2)
end

-- Runs a transition. An idempotency key belongs to the session's incarnation, unless `key_outlives_session`.
local function transact(transition, key_outlives_session)
  local function run()
    local ok, answer, repeated = pcall(decide, transition, key_outlives_session)
    if not ok then return type(answer) == 'table' and answer.refusal and encode(answer.refusal) or error(answer, 0) end
    if repeated then return as_repeat(answer) end
    for _, s in ipairs(load_order) do commit_session(s) end
    for _, step in ipairs(last_steps) do step() end
    if request.keyed then
      redis.call('SET', KEY_RECEIPT, (load(request.sessions[1]).incarnation or '') .. ' ' .. answer, 'PX', IDEMPOTENCY_MS)
    end
    return answer
  end
  return request.number and once(RECEIPT, request.number, run) or run()
end
