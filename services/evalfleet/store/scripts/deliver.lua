#!lua flags=allow-oom
-- Notes that jobs' results have been handed over.
-- KEYS: the delivered jobs, the finished jobs, the dropped jobs
-- ARGV: how many delivered jobs to keep, how long to keep each in any case (ms), then the ids
-- Reply: the ids of the jobs that are now to be deleted

local delivered, finished, dropped = unpack(KEYS)
local time = now()
for i = 3, #ARGV do
  local expiry = redis.call('ZSCORE', finished, ARGV[i])
  if expiry then
    redis.call('ZADD', delivered, whole(time), ARGV[i])
    redis.call('PEXPIREAT', delivered, whole(math.max(expiry, redis.call('PEXPIRETIME', delivered))))
  end
end
local surplus = math.min(redis.call('ZCARD', delivered) - ARGV[1], 100 + #ARGV)
local ids = redis.call('ZRANGE', delivered, '-inf', whole(time - ARGV[2]), 'BYSCORE',
  'LIMIT', 0, math.max(surplus, 0))
for _, id in ipairs(ids) do
  redis.call('ZREM', delivered, id)
  drop(id, finished, dropped)
end
return ids
