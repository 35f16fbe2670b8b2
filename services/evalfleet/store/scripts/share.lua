#!lua flags=allow-oom
-- Says who may read a model, if there is such a model.
-- KEYS: its versions, the shared models
-- ARGV: what others call it, its readers (JSON)
-- Reply: 1, or 0 if it has no version

if redis.call('EXISTS', KEYS[1]) == 0 then
  return 0
elseif ARGV[2] == '[]' then
  redis.call('HDEL', KEYS[2], ARGV[1])
else
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
end
return 1
