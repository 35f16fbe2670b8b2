-- Goes before every script in this folder. They share their KEYS, ARGV[1] is the job's id, and the
-- last of ARGV names the calling process.
-- Each replies {outcome, progress}: a word, and the job's fields that Progress is made from.

local JOB, TASKS, RESULTS, WEIGHTS, WEIGHTS_USERS, STREAM, ACTIVE, FINISHED, QUEUED_EPISODES,
  WAKEUP, TOTALS, UNSCORED, POOLS, FINISH_CHANNEL = unpack(KEYS)
local FIRST_CODE = 15 -- From here on, KEYS has each piece of the job's code and its users.
local ID, CALLER = ARGV[1], table.remove(ARGV)
local TENANT = tenant_of(ID)
local SEVERAL = '*' -- as a job's watcher
local MOST_BYTES_IN_A_REPLY = 262144
local JOB_BYTES = 2000 -- About what a job's fields take, beside its spec

-- These fields are read at once into `job`, as text or nil. `set` changes them, and `reply` writes
-- the changes at once, so every script must end in it. The first are those of Progress.
local FIELDS, IN_PROGRESS = {'state', 'env', 'pool', 'priority', 'created', 'full_digest',
  'candidates', 'num_params', 'total', 'planned', 'open', 'done', 'failed', 'steps', 'seconds',
  'engine', 'device', 'message', 'warning', 'finished', 'model', 'budget', 'gapless', 'fallback',
  'spaces', 'pin', 'software', 'failure',
  'retention', 'deadline', 'watcher', 'crowd', 'who', 'conditions', 'bytes', 'micros', 'returns',
  'misfits', 'enough', 'stopped', 'gapless_steps'}, 28
local job, changes = {}, {}
for i, value in ipairs(redis.call('HMGET', JOB, unpack(FIELDS))) do
  job[FIELDS[i]] = value or nil
end

local function set(name, value)
  job[name], changes[name] = value, true
end

local function add(name, amount)
  local sum = (job[name] or 0) + amount
  set(name, whole(sum))
  return sum
end

local function save()
  local written, removed = {}, {}
  for name in pairs(changes) do
    if job[name] then
      local count = #written
      written[count + 1], written[count + 2] = name, job[name]
    else
      removed[#removed + 1] = name
    end
  end
  if written[1] then
    redis.call('HSET', JOB, unpack(written))
  end
  if removed[1] then
    redis.call('HDEL', JOB, unpack(removed))
  end
  changes = {}
end

-- For a caller that waits for the job, a small result comes third and saves it a round trip.
local function reply(outcome, caller_waits)
  save()
  local progress = {}
  for i = 1, IN_PROGRESS do
    progress[i] = job[FIELDS[i]] or false
  end
  if caller_waits and job.state == 'done' and tonumber(job.bytes) <= MOST_BYTES_IN_A_REPLY then
    return {outcome, progress, redis.call('HGETALL', RESULTS)}
  end
  return {outcome, progress}
end

local function is_active()
  return job.state == 'active'
end

-- Whether this attempt is the one that the job is waiting for.
local function is_open(entry, start, stop)
  return is_active() and redis.call('HGET', TASKS, entry) == start .. ' ' .. stop
end

-- Enqueues the tasks between a list of episode indices. Any further arguments go in each entry.
local function enqueue(bounds, losses, engine, ...)
  local queued = redis.call('XLEN', STREAM)
  if queued == 0 and redis.call('EXISTS', STREAM) == 0 then
    redis.call('XGROUP', 'CREATE', STREAM, GROUP, 0, 'MKSTREAM')
  end
  redis.call('SADD', POOLS, job.pool)
  if TENANT ~= DEFAULT_TENANT then
    join(job.pool, TENANT)
  end
  -- A client's only job need not wait for the many of another.
  local goes_ahead = job.crowd and queued - (job.open or 0) > tonumber(job.crowd)
  for i = 2, #bounds do
    local start, stop = whole(bounds[i - 1]), whole(bounds[i])
    local entry = redis.call('XADD', STREAM, '*',
      'job', ID, 'start', start, 'stop', stop, 'losses', losses, 'engine', engine, ...)
    redis.call('HSET', TASKS, entry, start .. ' ' .. stop)
    if goes_ahead then
      redis.call('RPUSH', STREAM .. ':ahead', entry, '')
    end
  end
  add('open', #bounds - 1)
  wake(WAKEUP)
  return whole(bounds[#bounds])
end

local function add_to_totals(amounts)
  for name, amount in pairs(amounts) do
    if amount ~= '0' then
      redis.call('HINCRBY', TOTALS, name, amount)
    end
  end
  redis.call('PEXPIRE', TOTALS, job.retention)
end

-- Charges a task's time to its tenant. With no report, that is the time that its renewals told of.
local function account_for(entry, report)
  local charged, ran, held_on =
    unpack(redis.call('HMGET', JOB, 'charged:' .. entry, 'ran:' .. entry, 'held_on'))
  report = report
    or {seconds = tonumber(ran) or 0, device = job.device or held_on or 'cpu', episodes = 0, steps = 0}
  charge(job.pool, TENANT, report.seconds - (charged or 0))
  local micros = report.seconds * 1e6
  if micros + report.episodes > 0 then
    add_usage(TENANT, report.episodes, report.steps, micros, string.find(report.device, '^cpu') and 0 or micros)
    add('micros', micros)
  end
end

local function dequeue(entry, report)
  account_for(entry, report)
  redis.call('XACK', STREAM, GROUP, entry)
  redis.call('XDEL', STREAM, entry)
  redis.call('HDEL', TASKS, entry)
  redis.call('HDEL', JOB, 'since:' .. entry, 'copies:' .. entry, 'holder:' .. entry,
    'charged:' .. entry, 'ran:' .. entry)
  add('open', -1)
end

local function dequeue_all()
  for _, entry in ipairs(redis.call('HKEYS', TASKS)) do
    dequeue(entry)
  end
end

local function note_size(results_bytes)
  if stored_size(TENANT, JOB) then
    note_stored(TENANT, JOB, JOB_BYTES + redis.call('HSTRLEN', JOB, 'spec') + results_bytes)
  end
end

-- As accounts.py reads it. Without a tenants file, fewer are kept.
local function keep_summary()
  local MOST_SUMMARIES, LONGEST_MESSAGE, own = 10000, 600, scope(TENANT)
  local most = redis.call('HGET', own .. 'limits', 'history') or MOST_SUMMARIES
  redis.call('XADD', own .. 'history', 'MAXLEN', '~', most, '*', 'id', ID, 'who', job.who or '',
    'state', job.state, 'env', job.env, 'conditions', job.conditions or '', 'model', job.model or '',
    'full_digest', job.full_digest, 'pool', job.pool, 'created', job.created,
    'candidates', job.candidates, 'done', job.done or '', 'failed', job.failed or '',
    'steps', job.steps or '', 'micros', job.micros or '', 'engine', job.engine or '',
    'device', job.device or '', 'returns', job.returns or '',
    'message', string.sub(job.message, 1, LONGEST_MESSAGE))
end

local function finish(state, message)
  dequeue_all()
  set('state', state)
  set('message', message)
  set('finished', whole(now()))
  redis.call('PEXPIRE', JOB, job.retention)
  redis.call('PEXPIRE', RESULTS, state == 'done' and job.retention or 0)
  if state ~= 'done' then
    note_size(0)
  end
  if job.total ~= '0' then
    keep_summary()
  end
  redis.call('ZREM', ACTIVE, ID)
  redis.call('ZADD', FINISHED, whole(now() + job.retention), ID)
  if redis.call('DECRBY', QUEUED_EPISODES, job.total) <= 0 then
    redis.call('DEL', QUEUED_EPISODES)
  end
  if state == 'done' and job.model and not string.find(job.model, '^@') then -- A reader adds no score.
    redis.call('SADD', UNSCORED, ID)
  end
  redis.call('SREM', WEIGHTS_USERS, ID)
  release_weights(WEIGHTS, WEIGHTS_USERS)
  for i = FIRST_CODE, #KEYS - 1, 2 do
    redis.call('SREM', KEYS[i + 1], ID)
    release_code(KEYS[i], KEYS[i + 1])
  end
  if job.watcher and job.watcher ~= CALLER then
    redis.call('PUBLISH', FINISH_CHANNEL, ID)
  end
end

local function pinned_software()
  return software_of(job.device, job.pin)
end

local function is_pinned_to_other(software)
  return (pinned_software() or software) ~= software
end

-- Gives a task to the evaluators that have the job's software, as claim.lua does.
local function pass_on(entry, start, stop)
  local pin = pinned_software()
  if pin == UNSTATED then
    dequeue(entry)
    enqueue({start, stop}, 0, '')
  else
    redis.call('XCLAIM', STREAM, GROUP, 'for:' .. pin, 0, entry, 'JUSTID')
    redis.call('HDEL', JOB, 'since:' .. entry, 'holder:' .. entry)
    wake_software(WAKEUP, pin)
  end
  add_to_totals({retries = 1})
  return reply('other-software')
end

-- Forgets all that the job has done, and begins it again with one task.
local function move_to(software, message)
  dequeue_all()
  redis.call('DEL', RESULTS)
  for _, name in ipairs(redis.call('HKEYS', JOB)) do
    if string.find(name, '^ahead:') then
      redis.call('HDEL', JOB, name)
    end
  end
  for _, name in ipairs({'done', 'failed', 'steps', 'seconds', 'bytes', 'engine', 'device', 'warning',
    'fallback', 'software', 'failure', 'misfits', 'gapless_steps', 'returns'}) do
    set(name, nil)
  end
  set('gapless', job.gapless and '0')
  set('enough', job.stopped and job.enough)
  set('pin', software)
  set('message', message)
  set('planned', enqueue({0, math.min(job.total, 1)}, 0, ''))
  return reply('moved')
end

-- An open-ended job's result is its `gapless` first episodes, once they are `enough`.
local function finish_if_enough()
  if job.enough and tonumber(job.gapless) > 0 then
    finish('done', '')
  end
end
