#!lua flags=allow-oom
-- Leases a waiting task to an evaluator, from the first stream that has one.
-- KEYS: each stream, followed by the wake-up list of its pool
-- ARGV: evaluator
-- Reply: {stream, entry, fields}, or nil

local claimed
for i = 1, #KEYS, 2 do
  local stream, wakeup = KEYS[i], KEYS[i + 1]
  if redis.call('XLEN', stream) > 0 then
    if claimed then
      wake(wakeup)
    else
      local read = redis.call('XREADGROUP', 'GROUP', GROUP, ARGV[1], 'COUNT', 1, 'STREAMS', stream, '>')
      claimed = read and {stream, unpack(read[1][2][1])}
      if claimed and redis.call('XRANGE', stream, '(' .. claimed[2], '+', 'COUNT', 1)[1] then
        wake(wakeup)
      end
    end
  end
end
return claimed
