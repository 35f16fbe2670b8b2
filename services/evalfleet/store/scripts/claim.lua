#!lua flags=allow-oom
-- Leases a waiting task to an evaluator, from the first stream that has one.
-- KEYS: each stream, followed by the bell of its pool
-- ARGV: evaluator
-- Reply: {stream, entry, fields}, or nil

local claimed
for i = 1, #KEYS, 2 do
  local stream, bell = KEYS[i], KEYS[i + 1]
  if redis.call('XLEN', stream) > 0 then
    if claimed then
      ring(bell)
    else
      local read = redis.call('XREADGROUP', 'GROUP', GROUP, ARGV[1], 'COUNT', 1, 'STREAMS', stream, '>')
      claimed = read and {stream, unpack(read[1][2][1])}
      if claimed and redis.call('XRANGE', stream, '(' .. claimed[2], '+', 'COUNT', 1)[1] then
        ring(bell)
      end
    end
  end
end
return claimed
