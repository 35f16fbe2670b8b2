#!lua flags=allow-oom
-- Has the end of each of these jobs published, whichever process ends it.
-- KEYS: the jobs
-- Reply: the places in KEYS, from 0, of those that have ended already or are not stored

local ended = {}
for i, job in ipairs(KEYS) do
  local state, watcher = unpack(redis.call('HMGET', job, 'state', 'watcher'))
  if state ~= 'active' then
    table.insert(ended, i - 1)
  elseif watcher ~= '*' then
    redis.call('HSET', job, 'watcher', '*')
  end
end
return ended
