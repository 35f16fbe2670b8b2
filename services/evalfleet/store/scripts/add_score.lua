#!lua flags=allow-oom
-- Keeps a score with its version, unless that has been deleted, and marks its job as scored.
-- KEYS: the model's versions, its pruned versions, its scores, the unscored jobs
-- ARGV: number, score, job id

local versions, pruned, scores, unscored = unpack(KEYS)
local number, score, id = unpack(ARGV)
local known = redis.call('ZCOUNT', versions, number, number) + redis.call('ZCOUNT', pruned, number, number)
if known > 0 and redis.call('SREM', unscored, id) == 1 then
  redis.call('ZADD', scores, number, score)
end
