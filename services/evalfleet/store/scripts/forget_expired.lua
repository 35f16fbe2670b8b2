#!lua flags=allow-oom
-- Drops expired jobs from the list of finished ones, and the count of an empty queue.
-- KEYS: the finished jobs, the active jobs, the queued episodes

redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now())
if redis.call('EXISTS', KEYS[2]) == 0 then
  redis.call('DEL', KEYS[3])
end
