-- Goes before every script: what each tenant stores, and what it has run.

-- With a tenants file, each tenant's 'stored' has the size of each of its large keys, and their
-- total. A key that has gone stays in it until forget_stored.lua finds that out.
local function stored_size(tenant, key)
  return tonumber(redis.call('HGET', scope(tenant) .. 'stored', key))
end

local function note_stored(tenant, key, bytes)
  local stored = scope(tenant) .. 'stored'
  redis.call('HINCRBY', stored, 'total', whole(bytes - (stored_size(tenant, key) or 0)))
  redis.call('HSET', stored, key, whole(bytes))
end

-- Notes the keys' new sizes, unless they would take the tenant past its quota. Gives whether not.
local function reserve(tenant, sizes)
  local quota = tonumber(redis.call('HGET', scope(tenant) .. 'limits', 'stored_bytes'))
  if not quota then
    return true
  end
  local growth = 0
  for key, bytes in pairs(sizes) do
    growth = growth + bytes - (stored_size(tenant, key) or 0)
  end
  if growth > 0 and (stored_size(tenant, 'total') or 0) + growth > quota then
    return false
  end
  for key, bytes in pairs(sizes) do
    note_stored(tenant, key, bytes)
  end
  return true
end

-- Usage is four running totals. A minute's first use keeps them as they were when it began, and
-- so does an hour's, so that the usage in any period is a difference.
local MINUTES_KEPT = 32 * 24 * 60
local function add_usage(tenant, episodes, steps, cpu_micros, gpu_micros)
  local usage, minute = scope(tenant) .. 'usage', math.floor(now() / 60000)
  local was = redis.call('HMGET', usage, 'episodes', 'steps', 'cpu', 'gpu', 'minute')
  for i = 1, 5 do
    was[i] = was[i] or '0'
  end
  if minute > tonumber(was[5]) then
    local totals, hour = table.concat(was, ' '), minute - minute % 60
    redis.call('ZADD', usage .. ':minutes', whole(minute), totals)
    redis.call('ZREMRANGEBYSCORE', usage .. ':minutes', '-inf', whole(minute - MINUTES_KEPT))
    if hour > tonumber(was[5]) then
      redis.call('ZADD', usage .. ':hours', whole(hour), totals)
    end
    was[5] = whole(minute)
  end
  redis.call('HSET', usage, 'episodes', whole(was[1] + episodes), 'steps', whole(was[2] + steps),
    'cpu', whole(was[3] + cpu_micros), 'gpu', whole(was[4] + gpu_micros), 'minute', was[5])
end
