#!lua
-- Gives sessions that went cold under format 1 the index entry of their pool.
--
-- KEYS     index, cold
-- ARGV     '1' if these are the partition's last, then for each session its sid, its row as it was read, and the entry

for at = 2, #ARGV, 3 do
  if redis.call('HGET', KEYS[2], ARGV[at]) == ARGV[at + 1] then redis.call('ZADD', KEYS[1], '0', ARGV[at + 2]) end
end
if ARGV[1] == '1' then redis.call('ZREM', KEYS[1], 'U cold') end
return 0
