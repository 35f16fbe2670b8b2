#!lua flags=allow-oom
-- Finds a pool's expired leases, and removes its empty streams and departed consumers.
-- KEYS: the set of pools, the pool's wake-up list
-- ARGV: pool, lease (ms)
-- Reply: a list of {stream, entry, fields}

local pool, lease = ARGV[1], tonumber(ARGV[2])
local expired, in_use = {}, false
for _, stream in ipairs(all_streams(pool)) do
  if redis.call('XLEN', stream) == 0 then
    redis.call('DEL', stream, stream .. ':ahead')
  else
    in_use = true
    for _, line in ipairs(redis.call('XPENDING', stream, GROUP, 'IDLE', lease, '-', '+', 500)) do
      local entry = redis.call('XRANGE', stream, line[1], line[1])[1]
      table.insert(expired, {stream, entry[1], entry[2]})
    end
    for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', stream, GROUP)) do
      local name, pending, idle = consumer[2], consumer[4], consumer[6]
      if pending == 0 and idle > lease then
        redis.call('XGROUP', 'DELCONSUMER', stream, GROUP, name)
      end
    end
  end
end
if not in_use then
  redis.call('SREM', KEYS[1], pool)
  redis.call('DEL', KEYS[2], shares_of(pool))
end
return expired
