#!lua flags=allow-oom
-- Keeps a score with its version, unless that has been deleted, and marks its job as scored.
-- KEYS: the model's versions, its scores, the unscored jobs
-- ARGV: number, score, job id

if redis.call('ZCOUNT', KEYS[1], ARGV[1], ARGV[1]) == 1 and redis.call('SREM', KEYS[3], ARGV[3]) == 1 then
  redis.call('ZADD', KEYS[2], ARGV[1], ARGV[2])
end
