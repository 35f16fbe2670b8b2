#!lua flags=allow-oom
-- Gives a complete upload its digest, or drops it if Redis holds those weights already. It takes
-- the place of weights in blobs, so that uploading them again mends a blob that was lost.
-- KEYS: the upload, the weights, their users
-- ARGV: candidates, num_params, chunks, lifetime (ms), tenant
-- Reply: 1, or 0 if Redis has lost some of the chunks, or 'stored_bytes' for a full quota

local upload, weights, users = unpack(KEYS)
if not reserve(ARGV[5], {[weights] = 4 * ARGV[1] * ARGV[2]}) then
  return 'stored_bytes'
end
local asked_before = tonumber(redis.call('HGET', weights, 'keep_until') or 0)
local chunks = redis.call('HLEN', upload) - redis.call('HEXISTS', upload, 'blobs')
if redis.call('EXISTS', weights) == 1 and redis.call('HEXISTS', weights, 'blobs') == 0 then
  redis.call('UNLINK', upload)
elseif chunks == tonumber(ARGV[3]) then
  redis.call('RENAME', upload, weights)
  redis.call('PERSIST', weights)
  redis.call('HSET', weights, 'candidates', ARGV[1], 'num_params', ARGV[2])
else
  return 0
end
redis.call('HSET', weights, 'keep_until', whole(math.max(asked_before, now() + ARGV[4])))
release_weights(weights, users)
return 1
