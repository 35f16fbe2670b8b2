#!lua flags=allow-oom
-- Notes that a job's result has been handed over.
-- KEYS: the delivered jobs, the finished jobs
-- ARGV: id, how many delivered jobs to keep
-- Reply: the ids of the jobs that are now to be deleted

local delivered, finished = unpack(KEYS)
local expiry = redis.call('ZSCORE', finished, ARGV[1])
if expiry then
  redis.call('ZADD', delivered, expiry, ARGV[1])
end
local surplus = redis.call('ZRANGE', delivered, 0, -ARGV[2] - 1)
for _, id in ipairs(surplus) do
  redis.call('ZREM', delivered, id)
  redis.call('ZREM', finished, id)
end
return surplus
