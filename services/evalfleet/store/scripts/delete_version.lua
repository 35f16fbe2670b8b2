#!lua flags=allow-oom
-- Deletes a version and its scores. Its weights stay while a job or another version uses them.
-- KEYS: the model's versions, its policies, its scores, the weights, their users
-- ARGV: name, number, how long to keep the weights in any case (ms)
-- Reply: 1, or 0 if there was no such version

local versions, policies, scores, weights, users = unpack(KEYS)
local name, number, grace = unpack(ARGV)
redis.call('HDEL', policies, number)
redis.call('ZREMRANGEBYSCORE', scores, number, number)
if redis.call('SREM', users, name .. '@' .. number) == 1 and redis.call('EXISTS', weights) == 1 then
  local asked_before = tonumber(redis.call('HGET', weights, 'keep_until') or 0)
  redis.call('HSET', weights, 'keep_until', math.max(asked_before, now() + grace))
  release_weights(weights, users)
end
return redis.call('ZREMRANGEBYSCORE', versions, number, number)
