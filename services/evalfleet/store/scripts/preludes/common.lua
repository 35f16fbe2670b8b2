-- Goes before every script.
--
-- Scripts that finish accepted work carry the allow-oom flag, so a full Redis only refuses new work.

local PREFIX, GROUP, DEFAULT_TENANT = 'evalfleet:1:', 'evaluators', 'default'

-- Redis 7.2 would take the number 100000000 as '1e+8'.
local function whole(number)
  return string.format('%d', number)
end

local began
local function now()
  if not began then
    local time = redis.call('TIME')
    began = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return began
end

-- Scripts know a tenant by its quoted name, as its jobs' ids and its keys have it.
local function tenant_of(id)
  return string.match(id, '^(.+)%.') or DEFAULT_TENANT
end

-- What the tenant's own keys begin with.
local function scope(tenant)
  return tenant == DEFAULT_TENANT and PREFIX or PREFIX .. 'tenant:' .. tenant .. ':'
end

-- Wakes one idle evaluator, whose claim wakes the next if there is more to do.
local function wake(wakeup)
  if redis.call('EXISTS', wakeup) == 0 then
    redis.call('LPUSH', wakeup, 1)
  end
end

-- The entry's line in the pending list, or nil if no evaluator holds it.
local function lease_of(stream, entry)
  if redis.call('EXISTS', stream) == 1 then
    return redis.call('XPENDING', stream, GROUP, entry, entry, 1)[1]
  end
end

-- Weights stay while a job uses them, and otherwise for as long as their uploader asked.
local function release_weights(weights, users)
  if redis.call('EXISTS', users) == 0 then
    redis.call('PEXPIREAT', weights, redis.call('HGET', weights, 'keep_until') or 1)
  end
end

-- Code stays while a job uses it, and then long enough for the next job of a loop.
local function release_code(code, users)
  if redis.call('EXISTS', users) == 0 then
    redis.call('PEXPIRE', code, 30000)
  end
end

local UNSTATED = 'unstated' -- the software of the first release's evaluators

-- The id of the software that a job must run on, from its fields. A scheduler of the first release
-- heeds no pin, so once a task has been committed, the id in its device is the truth.
local function software_of(device, pin)
  return device and (string.match(device, '%-(.+)') or UNSTATED) or pin
end

-- Wakes one idle evaluator that has this software.
local function wake_software(wakeup, software)
  wake(wakeup .. ':' .. software)
  redis.call('PEXPIRE', wakeup .. ':' .. software, 5000)
end

-- Unlists a fetched job that is to be deleted early. Its id is kept until it would have expired, so
-- that its submitter does not take it for lost. Gives whether it was listed.
local MOST_DROPPED = 50000
local function drop(id, finished, dropped)
  local expiry = redis.call('ZSCORE', finished, id)
  if not expiry then
    return false
  end
  redis.call('ZREM', finished, id)
  redis.call('ZREMRANGEBYSCORE', dropped, '-inf', whole(now()))
  redis.call('ZADD', dropped, expiry, id)
  redis.call('PEXPIREAT', dropped, whole(math.max(expiry, redis.call('PEXPIRETIME', dropped))))
  if redis.call('ZCARD', dropped) > MOST_DROPPED then
    redis.call('ZREM', dropped, redis.call('ZRANGE', dropped, 0, 0)[1])
  end
  return true
end
