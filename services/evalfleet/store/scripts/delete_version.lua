#!lua flags=allow-oom
-- Deletes a version and its scores. Its weights stay while a job or another version uses them.
-- KEYS: the model's versions, its policies, its scores, the weights, their users
-- ARGV: name, number
-- Reply: 1, or 0 if there was no such version

local versions, policies, scores, weights, users = unpack(KEYS)
local name, number = unpack(ARGV)
redis.call('HDEL', policies, number)
redis.call('ZREMRANGEBYSCORE', scores, number, number)
redis.call('SREM', users, name .. '@' .. number)
release_weights(weights, users)
return redis.call('ZREMRANGEBYSCORE', versions, number, number)
