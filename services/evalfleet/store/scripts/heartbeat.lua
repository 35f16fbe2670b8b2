#!lua flags=allow-oom
-- Records that an evaluator is alive.
-- KEYS: the evaluators
-- ARGV: evaluator, its description, how long that holds (ms)

redis.call('HSET', KEYS[1], ARGV[1], string.format('%d ', now() + ARGV[3]) .. ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
