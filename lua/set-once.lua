#!lua flags=allow-oom
-- Sets one of a namespace's own keys, unless it is set. A full Redis would refuse a plain SET, and a restore that had
-- filled it could then never end, nor retention begin to make room.
--
-- KEYS     the marker, or a partition's ready key
-- ARGV     its value

-- Written even when it is there, so that a WAIT after a repeat covers the first call.
redis.call('SET', KEYS[1], redis.call('GET', KEYS[1]) or ARGV[1])
return 0
