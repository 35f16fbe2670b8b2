#!lua flags=allow-oom
-- Records that an evaluator is alive.
-- KEYS: the evaluators, their details
-- ARGV: evaluator, its description, its details, how long those hold (ms)

redis.call('HSET', KEYS[1], ARGV[1], whole(now() + ARGV[4]) .. ' ' .. ARGV[2])
redis.call('HSET', KEYS[2], ARGV[1], ARGV[3])
redis.call('PEXPIRE', KEYS[1], ARGV[4])
redis.call('PEXPIRE', KEYS[2], ARGV[4])
