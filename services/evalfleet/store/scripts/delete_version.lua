#!lua flags=allow-oom
-- Deletes a version. Its weights stay while a job or another version uses them. If its scores are
-- kept, it is listed as pruned. All scores go with a model's last version, and so do its readers.
-- KEYS: the model's versions, its pruned versions, its policies, its scores, the weights, their users,
--       the shared models
-- ARGV: name, number, how long to keep the weights in any case (ms), 1 to keep the scores, tenant,
--       what other tenants call the model
-- Reply: 1, or 0 if there was no such version

local versions, pruned, policies, scores, weights, users, shared = unpack(KEYS)
local name, number, grace, keep_scores, tenant, shared_name = unpack(ARGV)

-- Its owner cannot end another tenant's job, so what such a job holds does not fill its quota.
local function is_held_only_by_readers()
  local holders = redis.call('SMEMBERS', users)
  for _, holder in ipairs(holders) do
    if string.find(holder, '@', 1, true) or tenant_of(holder) == tenant then
      return false
    end
  end
  return #holders > 0
end

local version = redis.call('ZRANGE', versions, number, number, 'BYSCORE')[1]
local deleted = redis.call('ZREMRANGEBYSCORE', versions, number, number)
local bytes = stored_size(tenant, policies)
if bytes and version then
  local freed = #string.match(version, '^%d+ %d+ (.*)$') + redis.call('HSTRLEN', policies, number)
  note_stored(tenant, policies, math.max(bytes - freed, 0))
end
redis.call('HDEL', policies, number)
if keep_scores == '0' then
  deleted = deleted + redis.call('ZREMRANGEBYSCORE', pruned, number, number)
  redis.call('ZREMRANGEBYSCORE', scores, number, number)
elseif version then
  redis.call('ZADD', pruned, number, version)
end
if redis.call('EXISTS', versions) == 0 then
  redis.call('UNLINK', pruned, scores)
  redis.call('HDEL', shared, shared_name)
end
if redis.call('SREM', users, name .. '@' .. number) == 1 and redis.call('EXISTS', weights) == 1 then
  local asked_before = tonumber(redis.call('HGET', weights, 'keep_until') or 0)
  redis.call('HSET', weights, 'keep_until', whole(math.max(asked_before, now() + grace)))
  release_weights(weights, users)
  if stored_size(tenant, weights) and is_held_only_by_readers() then
    note_stored(tenant, weights, 0)
  end
end
return deleted
