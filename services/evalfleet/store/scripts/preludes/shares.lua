-- Goes before every script: whose turn it is in a pool.
--
-- While tenants other than the default have tasks there, a pool has a sorted set of shares. A
-- tenant's score is the worker time that it has had, divided by its weight. The lowest goes first.

local function shares_of(pool)
  return PREFIX .. 'pool:' .. pool .. ':shares'
end

local function streams_of(pool, tenant)
  local stem = scope(tenant) .. 'pool:' .. pool
  return {stem .. ':high', stem .. ':normal', stem .. ':low'}
end

-- Those of every tenant that may have tasks in the pool.
local function all_streams(pool)
  local streams = streams_of(pool, DEFAULT_TENANT)
  for _, tenant in ipairs(redis.call('ZRANGE', shares_of(pool), 0, -1)) do
    for _, stream in ipairs(tenant ~= DEFAULT_TENANT and streams_of(pool, tenant) or {}) do
      table.insert(streams, stream)
    end
  end
  return streams
end

local function weight_of(tenant)
  return redis.call('HGET', scope(tenant) .. 'limits', 'weight') or 1
end

-- A newcomer has the next turn, and no credit for the time in which it asked for nothing.
local function join(pool, tenant)
  local shares = shares_of(pool)
  local lowest = redis.call('ZRANGE', shares, 0, 0, 'WITHSCORES')[2] or 0
  redis.call('ZADD', shares, 'NX', lowest - 1e-6, tenant)
end

local function charge(pool, tenant, seconds)
  local shares = shares_of(pool)
  if redis.call('ZSCORE', shares, tenant) then
    redis.call('ZINCRBY', shares, seconds / weight_of(tenant), tenant)
  end
end
