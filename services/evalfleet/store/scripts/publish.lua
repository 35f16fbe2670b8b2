-- Stores the next version of a model. A repeated request gets the number that it got before.
-- KEYS: the last numbers, the request, the model's versions, its policies, the weights, their users
-- ARGV: name, the version's fields (JSON), its policy, how long to remember the request (ms), tenant
-- Reply: the version's number, or 0 if the weights are not stored, or 'stored_bytes' for a full quota

local numbers, request, versions, policies, weights, users = unpack(KEYS)
local repeated = redis.call('GET', request)
if repeated or redis.call('EXISTS', weights) == 0 then
  return tonumber(repeated or 0)
end
local bytes_before = redis.call('EXISTS', policies) == 1 and stored_size(ARGV[5], policies) or 0
if not reserve(ARGV[5], {[policies] = bytes_before + #ARGV[2] + #ARGV[3]}) then
  return 'stored_bytes'
end
local number = whole(redis.call('HINCRBY', numbers, ARGV[1], 1))
redis.call('SET', request, number, 'PX', ARGV[4])
redis.call('ZADD', versions, number, string.format('%d %d ', number, now()) .. ARGV[2])
redis.call('HSET', policies, number, ARGV[3])
redis.call('SADD', users, string.format('%s@%d', ARGV[1], number))
redis.call('PERSIST', weights)
return tonumber(number)
