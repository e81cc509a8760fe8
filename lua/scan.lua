#!lua flags=no-writes
-- Reads the same ranges of several partitions' sorted sets: their indexes, or the archiver's queues.
--
-- KEYS     the sorted sets
-- ARGV     the most entries of each range, 'BYLEX', 'BYLEX REV' or 'BYSCORE', then the two ends of each range
-- Answers  { now, entries of the first key, ... }, as lines. Entries by score are followed by their scores.
--#include clock

local answers = { now }
for _, key in ipairs(KEYS) do
  local lines = {}
  for at = 3, #ARGV, 2 do
    local command = { 'ZRANGE', key, ARGV[at], ARGV[at + 1], 'LIMIT', '0', ARGV[1] }
    for word in string.gmatch(ARGV[2], '%S+') do command[#command + 1] = word end
    if ARGV[2] == 'BYSCORE' then command[#command + 1] = 'WITHSCORES' end
    for _, line in ipairs(redis.call(unpack(command))) do lines[#lines + 1] = line end
  end
  answers[#answers + 1] = table.concat(lines, '\n')
end
return answers
