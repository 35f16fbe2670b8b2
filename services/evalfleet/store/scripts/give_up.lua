#!lua flags=allow-oom
-- Unlists the jobs whose results were fetched longest ago, but none whose score is still to be kept.
-- KEYS: the delivered jobs, the finished jobs, the dropped jobs, the unscored jobs
-- ARGV: how many at most, the least time since the fetch (ms)
-- Reply: the ids of the jobs that are now to be deleted

local delivered, finished, dropped, unscored = unpack(KEYS)
local ids = {}
for _, id in ipairs(redis.call('ZRANGE', delivered, '-inf', now() - ARGV[2], 'BYSCORE', 'LIMIT', 0, 1000)) do
  if #ids < tonumber(ARGV[1]) and redis.call('SISMEMBER', unscored, id) == 0 then
    redis.call('ZREM', delivered, id)
    if drop(id, finished, dropped) then
      table.insert(ids, id)
    end
  end
end
return ids
