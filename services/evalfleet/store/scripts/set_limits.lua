#!lua flags=allow-oom
-- Sets a tenant's weight and limits. They lapse if no scheduler has a tenants file any longer.
-- KEYS: its limits
-- ARGV: how long they hold (ms), then names and values
-- Reply: 1 if it had none

local is_new = redis.call('DEL', KEYS[1]) == 0
redis.call('HSET', KEYS[1], unpack(ARGV, 2))
redis.call('PEXPIRE', KEYS[1], ARGV[1])
return is_new and 1 or 0
