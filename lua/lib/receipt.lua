-- A client has one request at a time in each of its slots, and numbers them. The slot's key holds the last number
-- and its answer, refusals too, so a request that arrives twice, however late, takes effect once.
local RECEIPT_MS = '600000'

local function once(key, number, run)
  local receipt = redis.call('GET', key)
  if receipt then
    local last = string.match(receipt, '^%d+')
    if last + 0 > number + 0 then return '{"refused":"STALE"}' end
    if last == number then
      -- A write, so that a WAIT after this answer covers the first one.
      redis.call('PEXPIRE', key, RECEIPT_MS)
      return string.sub(receipt, #last + 2)
    end
  end
  local answer = run()
  redis.call('SET', key, number .. ' ' .. answer, 'PX', RECEIPT_MS)
  return answer
end
