#!lua flags=no-writes
-- Reads the same ranges of several partitions' sorted sets: their indexes, or the archiver's queues.
--
-- KEYS     the sorted sets
-- ARGV     the most entries of each range, 'BYLEX', 'BYLEX REV' or 'BYSCORE', then the two ends of each range
-- Answers  { now, entries of the first key, ... }, as lines. Entries by score are followed by their scores.
--#include clock

local commands = {}
for at = 3, #ARGV, 2 do
  local command = { 'ZRANGE', '', ARGV[at], ARGV[at + 1], 'LIMIT', '0', ARGV[1] }
  for word in string.gmatch(ARGV[2], '%S+') do command[#command + 1] = word end
  if ARGV[2] == 'BYSCORE' then command[#command + 1] = 'WITHSCORES' end
  commands[#commands + 1] = command
end

-- An empty queue has no key, so an idle archiver costs one command.
local any = ARGV[2] ~= 'BYSCORE' or redis.call('EXISTS', unpack(KEYS)) > 0
local answers = { now }
for at, key in ipairs(KEYS) do
  local lines = ''
  for _, command in ipairs(any and commands or {}) do
    command[2] = key
    local found = redis.call(unpack(command))
    if found[1] then lines = (lines == '' and '' or lines .. '\n') .. table.concat(found, '\n') end
  end
  answers[at + 1] = lines
end
return answers
