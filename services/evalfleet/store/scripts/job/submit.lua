-- Accepts a job, with its first tasks. It has no flags line, so that a full Redis refuses it only
-- at its first write, and a job that is already accepted can still be confirmed.
-- ARGV: id, spec, other fields (JSON), task bounds (JSON), most jobs, most episodes,
--       then the weights' chunks unless they were uploaded
-- Outcomes: accepted, repeated, full, no-weights

if redis.call('EXISTS', JOB) == 1 then
  return reply('repeated')
end
local fields = cjson.decode(ARGV[3])
local queued = tonumber(redis.call('GET', QUEUED_EPISODES) or 0)
if redis.call('ZCARD', ACTIVE) >= tonumber(ARGV[5]) or queued + fields.total > tonumber(ARGV[6]) then
  return reply('full')
end
local stored = redis.call('EXISTS', WEIGHTS) == 1
if fields.rows > 0 and not stored and #ARGV == 6 then
  return reply('no-weights')
end

redis.call('HSET', JOB, 'spec', ARGV[2], 'state', 'active', 'created', now())
for name, value in pairs(fields) do
  redis.call('HSET', JOB, name, value)
end
if fields.total > 0 then
  if not stored then
    redis.call('HSET', WEIGHTS, 'candidates', fields.rows, 'num_params', fields.num_params)
    for i = 7, #ARGV do
      redis.call('HSET', WEIGHTS, i - 7, ARGV[i])
    end
  end
  redis.call('PERSIST', WEIGHTS)
  redis.call('SADD', WEIGHTS_USERS, ID)
  redis.call('INCRBY', QUEUED_EPISODES, fields.total)
end
redis.call('ZADD', ACTIVE, now(), ID)
redis.call('HSET', JOB, 'planned', enqueue_between(ARGV[4], 0, ''))
return reply('accepted')
