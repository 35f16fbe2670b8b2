#!lua flags=allow-oom
-- Notes that a job's result has been handed over.
-- KEYS: the delivered jobs, the finished jobs
-- ARGV: id, how many delivered jobs to keep, how long to keep each in any case (ms)
-- Reply: the ids of the jobs that are now to be deleted

local delivered, finished = unpack(KEYS)
local expiry = redis.call('ZSCORE', finished, ARGV[1])
if not expiry then
  return {}
end
redis.call('ZADD', delivered, now(), ARGV[1])
redis.call('PEXPIREAT', delivered, math.max(expiry, redis.call('PEXPIRETIME', delivered)))
local surplus = math.min(redis.call('ZCARD', delivered) - ARGV[2], 100)
local ids = redis.call('ZRANGE', delivered, '-inf', now() - ARGV[3], 'BYSCORE',
  'LIMIT', 0, math.max(surplus, 0))
for _, id in ipairs(ids) do
  redis.call('ZREM', delivered, id)
  redis.call('ZREM', finished, id)
end
return ids
