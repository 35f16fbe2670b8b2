#!lua flags=allow-oom
-- Leases a waiting task to an evaluator, from the first stream that has one.
-- KEYS: the streams, then the bells of their pools
-- ARGV: evaluator, number of streams
-- Reply: {stream, entry, fields}, or nil

local evaluator, streams = ARGV[1], tonumber(ARGV[2])
for i = 1, streams do
  local read = redis.call('EXISTS', KEYS[i]) == 1
    and redis.call('XREADGROUP', 'GROUP', GROUP, evaluator, 'COUNT', 1, 'STREAMS', KEYS[i], '>')
  if read then
    return {KEYS[i], unpack(read[1][2][1])}
  end
end
-- Nothing is waiting, so a ring that is still there would wake someone for nothing.
redis.call('DEL', unpack(KEYS, streams + 1))
