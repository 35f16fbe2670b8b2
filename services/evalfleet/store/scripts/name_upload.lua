#!lua flags=allow-oom
-- Gives a complete upload its digest, or drops it if those weights are stored already.
-- KEYS: the upload, the weights, their users
-- ARGV: candidates, num_params, chunks, lifetime (ms)
-- Reply: 1, or 0 if Redis has lost some of the chunks

local upload, weights, users = unpack(KEYS)
if redis.call('EXISTS', weights) == 1 then
  redis.call('UNLINK', upload)
elseif redis.call('HLEN', upload) == tonumber(ARGV[3]) then
  redis.call('RENAME', upload, weights)
  redis.call('HSET', weights, 'candidates', ARGV[1], 'num_params', ARGV[2])
else
  return 0
end
local asked_before = tonumber(redis.call('HGET', weights, 'keep_until') or 0)
redis.call('HSET', weights, 'keep_until', math.max(asked_before, now() + ARGV[4]))
release_weights(weights, users)
return 1
