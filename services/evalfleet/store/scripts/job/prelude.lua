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
local PROGRESS = {'state', 'env', 'pool', 'priority', 'created', 'full_digest', 'candidates',
  'num_params', 'total', 'planned', 'open', 'done', 'failed', 'steps', 'seconds', 'engine',
  'device', 'message', 'warning', 'finished', 'model', 'budget', 'gapless', 'fallback', 'spaces',
  'pin', 'software', 'failure'}

-- For a caller that waits for the job, a small result comes third and saves it a round trip.
local function reply(outcome, caller_waits)
  local progress = redis.call('HMGET', JOB, unpack(PROGRESS))
  if caller_waits and progress[1] == 'done'
      and tonumber(redis.call('HGET', JOB, 'bytes')) <= MOST_BYTES_IN_A_REPLY then
    return {outcome, progress, redis.call('HGETALL', RESULTS)}
  end
  return {outcome, progress}
end

local function is_active()
  return redis.call('HGET', JOB, 'state') == 'active'
end

-- Whether this attempt is the one that the job is waiting for.
local function is_open(entry, start, stop)
  return is_active() and redis.call('HGET', TASKS, entry) == start .. ' ' .. stop
end

-- Enqueues the tasks between a list of episode indices. Any further arguments go in each entry.
local function enqueue(bounds, losses, engine, ...)
  if redis.call('EXISTS', STREAM) == 0 then
    redis.call('XGROUP', 'CREATE', STREAM, GROUP, 0, 'MKSTREAM')
  end
  local pool, open, crowd = unpack(redis.call('HMGET', JOB, 'pool', 'open', 'crowd'))
  redis.call('SADD', POOLS, pool)
  if TENANT ~= DEFAULT_TENANT then
    join(pool, TENANT)
  end
  -- A client's only job need not wait for the many of another.
  local goes_ahead = crowd and redis.call('XLEN', STREAM) - (open or 0) > tonumber(crowd)
  for i = 2, #bounds do
    local start, stop = whole(bounds[i - 1]), whole(bounds[i])
    local entry = redis.call('XADD', STREAM, '*',
      'job', ID, 'start', start, 'stop', stop, 'losses', losses, 'engine', engine, ...)
    redis.call('HSET', TASKS, entry, start .. ' ' .. stop)
    if goes_ahead then
      redis.call('RPUSH', STREAM .. ':ahead', entry, '')
    end
  end
  redis.call('HINCRBY', JOB, 'open', #bounds - 1)
  wake(WAKEUP)
  return whole(bounds[#bounds])
end

local function add_to_totals(amounts)
  for name, amount in pairs(amounts) do
    redis.call('HINCRBY', TOTALS, name, amount)
  end
  redis.call('PEXPIRE', TOTALS, redis.call('HGET', JOB, 'retention'))
end

-- Charges a task's time to its tenant. With no report, that is the time that its renewals told of.
local function account_for(entry, report)
  local pool, device, charged, ran =
    unpack(redis.call('HMGET', JOB, 'pool', 'device', 'charged:' .. entry, 'ran:' .. entry))
  report = report or {seconds = tonumber(ran) or 0, device = device or 'cpu', episodes = 0, steps = 0}
  charge(pool, TENANT, report.seconds - (charged or 0))
  local micros = report.seconds * 1e6
  if micros + report.episodes > 0 then
    add_usage(TENANT, report.episodes, report.steps, micros, string.find(report.device, '^cpu') and 0 or micros)
    redis.call('HINCRBY', JOB, 'micros', whole(micros))
  end
end

local function dequeue(entry, report)
  account_for(entry, report)
  redis.call('XACK', STREAM, GROUP, entry)
  redis.call('XDEL', STREAM, entry)
  redis.call('HDEL', TASKS, entry)
  redis.call('HDEL', JOB, 'since:' .. entry, 'copies:' .. entry, 'holder:' .. entry,
    'charged:' .. entry, 'ran:' .. entry)
  redis.call('HINCRBY', JOB, 'open', -1)
end

local function note_size()
  if stored_size(TENANT, JOB) then
    local results = redis.call('EXISTS', RESULTS) == 1 and redis.call('HGET', JOB, 'bytes') or 0
    note_stored(TENANT, JOB, JOB_BYTES + redis.call('HSTRLEN', JOB, 'spec') + results)
  end
end

-- As accounts.py reads them. Without a tenants file, fewer are kept.
local SUMMARY = {'who', 'state', 'env', 'conditions', 'model', 'full_digest', 'pool', 'created',
  'candidates', 'done', 'failed', 'steps', 'micros', 'engine', 'device', 'returns', 'message'}
local MOST_SUMMARIES, LONGEST_TEXT = 10000, 600
local function keep_summary()
  local words, own = {'id', ID}, scope(TENANT)
  for i, value in ipairs(redis.call('HMGET', JOB, unpack(SUMMARY))) do
    words[2 * i + 1], words[2 * i + 2] = SUMMARY[i], string.sub(value or '', 1, LONGEST_TEXT)
  end
  local most = redis.call('HGET', own .. 'limits', 'history') or MOST_SUMMARIES
  redis.call('XADD', own .. 'history', 'MAXLEN', '~', most, '*', unpack(words))
end

local function finish(state, message)
  for _, entry in ipairs(redis.call('HKEYS', TASKS)) do
    dequeue(entry)
  end
  local total, retention, model, watcher =
    unpack(redis.call('HMGET', JOB, 'total', 'retention', 'model', 'watcher'))
  local time = now()
  redis.call('HSET', JOB, 'state', state, 'message', message, 'finished', whole(time))
  redis.call('PEXPIRE', JOB, retention)
  redis.call('PEXPIRE', RESULTS, state == 'done' and retention or 0)
  note_size()
  if total ~= '0' then
    keep_summary()
  end
  redis.call('ZREM', ACTIVE, ID)
  redis.call('ZADD', FINISHED, whole(time + retention), ID)
  if redis.call('DECRBY', QUEUED_EPISODES, total) <= 0 then
    redis.call('DEL', QUEUED_EPISODES)
  end
  if state == 'done' and model and not string.find(model, '^@') then -- A reader adds no score.
    redis.call('SADD', UNSCORED, ID)
  end
  redis.call('SREM', WEIGHTS_USERS, ID)
  release_weights(WEIGHTS, WEIGHTS_USERS)
  for i = FIRST_CODE, #KEYS - 1, 2 do
    redis.call('SREM', KEYS[i + 1], ID)
    release_code(KEYS[i], KEYS[i + 1])
  end
  if watcher and watcher ~= CALLER then
    redis.call('PUBLISH', FINISH_CHANNEL, ID)
  end
end

local function pinned_software()
  return software_of(unpack(redis.call('HMGET', JOB, 'device', 'pin')))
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
  for _, entry in ipairs(redis.call('HKEYS', TASKS)) do
    dequeue(entry)
  end
  redis.call('DEL', RESULTS)
  for _, name in ipairs(redis.call('HKEYS', JOB)) do
    if string.find(name, '^ahead:') then
      redis.call('HDEL', JOB, name)
    end
  end
  redis.call('HDEL', JOB, 'done', 'failed', 'steps', 'seconds', 'bytes', 'engine', 'device', 'warning',
    'fallback', 'software', 'failure', 'misfits', 'gapless_steps', 'returns')
  local total, gapless, stopped = unpack(redis.call('HMGET', JOB, 'total', 'gapless', 'stopped'))
  if gapless then
    redis.call('HSET', JOB, 'gapless', 0)
  end
  if not stopped then
    redis.call('HDEL', JOB, 'enough')
  end
  redis.call('HSET', JOB, 'pin', software, 'message', message,
    'planned', enqueue({0, math.min(total, 1)}, 0, ''))
  return reply('moved')
end

-- An open-ended job's result is its `gapless` first episodes, once they are `enough`.
local function finish_if_enough()
  local enough, gapless = unpack(redis.call('HMGET', JOB, 'enough', 'gapless'))
  if enough and tonumber(gapless) > 0 then
    finish('done', '')
  end
end
