#!lua flags=allow-oom
-- What each live host says of itself. It is for people to look at: nothing is decided by it.
--
-- KEYS     the hosts
-- ARGV     nothing, to read them; or a client, its entry, and for how many ms that holds (0 removes it)
--#include clock

local hosts, live = KEYS[1], {}
if ARGV[3] == '0' then
  redis.call('HDEL', hosts, ARGV[1])
elseif ARGV[1] then
  redis.call('HSET', hosts, ARGV[1], digits(now + ARGV[3]) .. ' ' .. ARGV[2])
  redis.call('PEXPIRE', hosts, ARGV[3])
end

-- Each beat looks at a few entries, so that those of dead hosts go even if nobody reads the list.
local entries = ARGV[1] and redis.call('HRANDFIELD', hosts, '3', 'WITHVALUES') or redis.call('HGETALL', hosts)
for at = 1, #entries, 2 do
  local expiry, entry = string.match(entries[at + 1], '^(%d+) (.*)$')
  if tonumber(expiry) <= now then redis.call('HDEL', hosts, entries[at]) elseif not ARGV[1] then live[#live + 1] = entry end
end
return live
