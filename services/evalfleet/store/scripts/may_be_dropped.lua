#!lua flags=no-writes
-- Whether a job that is not stored may have been deleted early, since its result had been fetched.
-- KEYS: the dropped jobs
-- ARGV: id, the least time until the job would have expired (ms)

local dropped = KEYS[1]
if redis.call('ZSCORE', dropped, ARGV[1]) then
  return 1
end
if redis.call('ZCARD', dropped) < MOST_DROPPED then
  return 0
end
-- The list has forgotten only jobs that would have expired no later than its first.
local first_expiry = redis.call('ZRANGE', dropped, 0, 0, 'WITHSCORES')[2]
return now() + ARGV[2] <= tonumber(first_expiry) and 1 or 0
