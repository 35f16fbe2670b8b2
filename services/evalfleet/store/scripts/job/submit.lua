-- Accepts a job, with its first tasks. It has no flags line, so that a full Redis refuses it only
-- at its first write, and a job that is already accepted can still be confirmed.
-- KEYS: after the usual ones, an upload that holds the weights, unless they are stored already
--       or come with the tasks
-- ARGV: id, spec, other fields (JSON), task bounds (JSON), most jobs, most episodes,
--       the upload's chunks, the ids of its client's last job and of one several before that,
--       then any fields and values that the tasks are to carry
-- Outcomes: accepted, repeated, full, no-weights, no-code, or a full quota: queued_jobs,
--           queued_episodes, stored_bytes

if job.state then
  return reply('repeated')
end
local fields, upload = cjson.decode(ARGV[3]), KEYS[#KEYS]
local jobs = redis.call('ZCARD', ACTIVE) + 1
local episodes = (redis.call('GET', QUEUED_EPISODES) or 0) + fields.total
local most_jobs, most_episodes =
  unpack(redis.call('HMGET', scope(TENANT) .. 'limits', 'queued_jobs', 'queued_episodes'))
if most_jobs and jobs > tonumber(most_jobs) then
  return reply('queued_jobs')
elseif most_episodes and episodes > tonumber(most_episodes) then
  return reply('queued_episodes')
end
-- One client that fills the queue leaves as much again for those that have only a few jobs open.
local fullness = math.max(most_jobs and 0 or jobs / ARGV[5], most_episodes and 0 or episodes / ARGV[6])
if fullness > 2 or (fullness > 1 and (not fields.crowd or redis.call('ZSCORE', ACTIVE, ARGV[9]))) then
  return reply('full')
end
if fields.crowd and redis.call('ZSCORE', ACTIVE, ARGV[8]) then
  fields.crowd = nil
end
local stored = redis.call('EXISTS', WEIGHTS) == 1
local carried = ARGV[#ARGV - 1] == 'weights' and ARGV[#ARGV]
if fields.rows > 0 and not (stored or carried) and redis.call('HLEN', upload) ~= 2 + ARGV[7] then
  return reply('no-weights')
end
for i = FIRST_CODE, #KEYS - 1, 2 do
  if redis.call('EXISTS', KEYS[i]) == 0 then
    return reply('no-code')
  end
end
local sizes = {[JOB] = JOB_BYTES + #ARGV[2]}
sizes[WEIGHTS] = not stored and fields.rows > 0 and 4 * fields.rows * fields.num_params or nil
if not reserve(TENANT, sizes) then
  return reply('stored_bytes')
end

for name, value in pairs(fields) do
  set(name, type(value) == 'number' and whole(value) or value)
end
set('spec', ARGV[2])
set('state', 'active')
set('created', whole(now()))
redis.call('ZADD', ACTIVE, job.created, ID)
if fields.total > 0 then
  if carried and not stored then
    redis.call('HSET', WEIGHTS, 'candidates', whole(fields.rows), 'num_params',
      whole(#carried / 4 / fields.rows), 0, carried)
  elseif fields.rows > 0 then
    if not stored then
      redis.call('RENAME', upload, WEIGHTS)
    end
    redis.call('PERSIST', WEIGHTS)
  end
  redis.call('SADD', WEIGHTS_USERS, ID)
  redis.call('INCRBY', QUEUED_EPISODES, whole(fields.total))
end
for i = FIRST_CODE, #KEYS - 1, 2 do
  redis.call('PERSIST', KEYS[i])
  redis.call('SADD', KEYS[i + 1], ID)
end
if TENANT ~= DEFAULT_TENANT then
  redis.call('SADD', PREFIX .. 'tenants', TENANT)
end
set('planned', enqueue(cjson.decode(ARGV[4]), 0, '', unpack(ARGV, 10)))
return reply('accepted')
