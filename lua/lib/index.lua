--#include writes

-- Every index of a partition is a range of one sorted set, and a session's entries are a function of its record.
-- src/store/indexes.ts reads them, and docs/storage.md lists them. Each field that this file reads is declared `indexed`.

-- An entry that begins otherwise is a newer Baton's, and is kept as it is. So a new kind of entry takes a new letter.
local KNOWN_ENTRY = '^[CDFHILMOPW] '
local ANY_TENANT = '/'
local FILES_BEFORE_MERGE = 64
local NOT_ARCHIVABLE = { archived = true, awaiting_merge = true, merging = true }

local function escape(name)
  return (string.gsub(name, '[%c %%/]', function(char) return string.format('%%%02X', string.byte(char)) end))
end

local function unescape(name)
  return (string.gsub(name, '%%(%x%x)', function(hex) return string.char(tonumber(hex, 16)) end))
end

local function stamp(ms)
  return string.format('%013d', ms)
end

local function has_work(s)
  if s.failure then return false end
  if s.turnId > 0 then return (s.wake or not s.turnWaiting) and true end
  return (s.wake or s.inputSeq > s.ackedSeq) and true
end

-- How long the session's lifecycle lets it go without an owner in its present state, if there is a limit.
local function fails_as_orphan(s)
  if not s.state then return nil end
  local lifecycle = cjson.decode(s.lifecycle)
  if #lifecycle.states[s.state] == 0 then return nil end
  for _, kept in ipairs(lifecycle.keepOrphansIn) do
    if kept == s.state then return nil end
  end
  return lifecycle.orphanAfterMs
end

local function orphan_deadline(s)
  local since = s.holder and s.leaseUntil or s.wake == 'takeover' and s.orphanedAt
  local patience = since and fails_as_orphan(s)
  return patience and since + patience
end

-- When a host of the session's pool should look at it, if ever.
local function pool_due(s)
  if not s.pool or s.failure then return nil end
  local due
  if s.holder then due = s.leaseUntil
  elseif has_work(s) then due = math.max(s.notBefore, s.offeredAt)
  elseif s.questionUntil + s.waitUntil == 0 then return nil
  elseif s.questionUntil == 0 or s.waitUntil == 0 then due = s.questionUntil + s.waitUntil
  else due = math.min(s.questionUntil, s.waitUntil) end
  return math.max(due, s.lockUntil)
end

local function entries_of(s, cold)
  local tenant, id = string.match(s._sid, '^([^/]*)/(.*)$')
  local entries = {}
  local function enter(...) entries[#entries + 1] = table.concat({ ... }, ' ') end
  local function offer(target, due)
    enter('O', target, tenant, stamp(due), s._sid)
    enter('O', target, ANY_TENANT, stamp(due), s._sid)
  end
  local function deadline(due)
    if due and due > 0 then enter('D', stamp(due), s._sid) end
  end

  for entry in string.gmatch(s.entries or '', '[^\n]+') do
    if not string.find(entry, KNOWN_ENTRY) then enter(entry) end
  end
  if s.draftUntil > 0 then
    deadline(s.draftUntil)
    return entries
  end
  if s.files > 1 then
    enter('M', stamp((s.files >= FILES_BEFORE_MERGE or s.endedAt) and 0 or s.idleSince), s._sid)
  end
  if s.kind == 'project' then
    if s.settings then enter('P', s._sid) end
    return entries
  end

  local order = string.sub(s.incarnation, 1, 13)
  enter('L', tenant, order, id)
  if s.question or s.turnAsks then enter('W', tenant, order, id) end
  if s.holder then enter('H', tenant, escape(s.holder), id) end
  if s.lockOffer then offer(s.lockOffer, s.offeredAt) end
  local due = pool_due(s)
  -- Only agents look at the offers of a session with an open turn.
  local hosts = s.turnId > 0 and 'agent:' or 'pool:'
  if due then offer(hosts .. escape(s.pool), due) end
  -- The hosts that a timer is for fire it, so it needs no worker.
  local pools = {}
  for _, timer in ipairs(s.timerAt > 0 and cjson.decode(s.timers) or {}) do
    local pool = timer.pool or s.pool
    if pool and not pools[pool] then offer('timer:' .. escape(pool), timer.at) end
    pools[pool] = true
  end
  deadline(s.timerAt)
  deadline(s.waitUntil)
  deadline(s.lockUntil)
  deadline(s.questionUntil)
  deadline(orphan_deadline(s))
  if s.idleSince > 0 and not s.hold then enter(cold and 'C' or 'I', tenant, escape(s.project), stamp(s.idleSince), id) end
  if s.finishedAt > 0 and not NOT_ARCHIVABLE[s.childStatus] then
    enter('F', tenant, escape(s.project), stamp(s.finishedAt), id)
  end
  return entries
end

-- Replaces the entries `before`, given as lines, and returns those that are new.
local function reindex(index, before, after)
  local stale, added, scored, removed = {}, {}, {}, {}
  for entry in string.gmatch(before or '', '[^\n]+') do stale[entry] = true end
  for _, entry in ipairs(after) do
    if stale[entry] == nil then
      added[#added + 1] = entry
      scored[2 * #added - 1], scored[2 * #added] = '0', entry
    end
    stale[entry] = false
  end
  for entry, gone in pairs(stale) do
    if gone then removed[#removed + 1] = entry end
  end
  defer_list('ZADD', index, scored)
  defer_list('ZREM', index, removed)
  return added
end
