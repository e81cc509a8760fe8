#!lua flags=no-writes
-- Reads how some partitions stand with the archive.
--
-- KEYS     ready and position, for each
-- Answers  JSON for each: see lib/position.lua
--#include position

local answers = {}
for at = 1, #KEYS, 2 do answers[#answers + 1] = cjson.encode(standing_of(KEYS[at], KEYS[at + 1])) end
return answers
