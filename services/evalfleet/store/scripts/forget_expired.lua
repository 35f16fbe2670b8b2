#!lua flags=allow-oom
-- Drops a tenant's expired jobs from its list of finished ones, its old summaries, and the count of
-- its empty queue.
-- KEYS: its finished jobs, its active jobs, its queued episodes, its history
-- ARGV: how long a summary is kept (ms)

redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now())
if redis.call('EXISTS', KEYS[2]) == 0 then
  redis.call('DEL', KEYS[3])
end
if redis.call('XTRIM', KEYS[4], 'MINID', whole(now() - ARGV[1])) > 0 and redis.call('XLEN', KEYS[4]) == 0 then
  redis.call('DEL', KEYS[4])
end
