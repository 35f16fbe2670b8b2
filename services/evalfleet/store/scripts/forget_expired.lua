#!lua flags=allow-oom
-- Drops expired jobs from the lists that name them, and the count of an empty queue.
-- KEYS: the finished jobs, the delivered jobs, the active jobs, the queued episodes

redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now())
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now())
if redis.call('EXISTS', KEYS[3]) == 0 then
  redis.call('DEL', KEYS[4])
end
