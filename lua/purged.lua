#!lua flags=allow-oom
-- Notes that a deleted session's files are gone, and may ask for a second look later: an archiver that was under
-- way can still add one.
--
-- KEYS     index
-- ARGV     the entry to remove, and optionally: in how many ms to look again, and at what
--#include clock

if redis.call('ZREM', KEYS[1], ARGV[1]) == 1 and ARGV[2] then
  redis.call('ZADD', KEYS[1], '0', string.format('X %013d %s', now + ARGV[2], ARGV[3]))
end
return 0
