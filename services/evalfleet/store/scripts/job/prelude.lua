-- Goes before every script in this folder. They share their KEYS, and ARGV[1] is the job's id.
-- Each replies {outcome, progress}: a word, and the job's fields that Progress is made from.

local JOB, TASKS, RESULTS, STREAM, BELL, TOTALS, WEIGHTS, WEIGHTS_USERS,
  ACTIVE, FINISHED, QUEUED_EPISODES, UNSCORED, POOLS, FINISH_CHANNEL = unpack(KEYS)
local ID = ARGV[1]
local PROGRESS = {'state', 'env', 'pool', 'priority', 'created', 'full_digest', 'candidates',
  'num_params', 'total', 'planned', 'open', 'done', 'failed', 'steps', 'seconds', 'engine',
  'device', 'message', 'warning', 'finished', 'model', 'budget', 'gapless'}

local function reply(outcome)
  return {outcome, redis.call('HMGET', JOB, unpack(PROGRESS))}
end

local function is_active()
  return redis.call('HGET', JOB, 'state') == 'active'
end

-- Whether this attempt is the one that the job is waiting for.
local function is_open(entry, start, stop)
  return is_active() and redis.call('HGET', TASKS, entry) == start .. ' ' .. stop
end

local function enqueue(start, stop, losses, engine)
  if redis.call('EXISTS', STREAM) == 0 then
    redis.call('XGROUP', 'CREATE', STREAM, GROUP, 0, 'MKSTREAM')
  end
  redis.call('SADD', POOLS, redis.call('HGET', JOB, 'pool'))
  local entry = redis.call('XADD', STREAM, '*',
    'job', ID, 'start', start, 'stop', stop, 'losses', losses, 'engine', engine)
  redis.call('HSET', TASKS, entry, start .. ' ' .. stop)
  redis.call('HINCRBY', JOB, 'open', 1)
  -- One ring wakes one idle evaluator.
  redis.call('LPUSH', BELL, 1)
  redis.call('LTRIM', BELL, 0, 9999)
end

-- Enqueues the tasks between the episode indices in a JSON list.
local function enqueue_between(bounds, losses, engine)
  bounds = cjson.decode(bounds)
  for i = 2, #bounds do
    enqueue(bounds[i - 1], bounds[i], losses, engine)
  end
  return bounds[#bounds]
end

local function add_to_totals(amounts)
  for name, amount in pairs(amounts) do
    redis.call('HINCRBY', TOTALS, name, amount)
  end
  redis.call('PEXPIRE', TOTALS, redis.call('HGET', JOB, 'retention'))
end

local function dequeue(entry)
  redis.call('XACK', STREAM, GROUP, entry)
  redis.call('XDEL', STREAM, entry)
  redis.call('HDEL', TASKS, entry)
  redis.call('HINCRBY', JOB, 'open', -1)
end

local function finish(state, message)
  for _, entry in ipairs(redis.call('HKEYS', TASKS)) do
    dequeue(entry)
  end
  local total, retention = unpack(redis.call('HMGET', JOB, 'total', 'retention'))
  redis.call('HSET', JOB, 'state', state, 'message', message, 'finished', now())
  redis.call('PEXPIRE', JOB, retention)
  redis.call('PEXPIRE', RESULTS, state == 'done' and retention or 0)
  redis.call('ZREM', ACTIVE, ID)
  redis.call('ZADD', FINISHED, now() + retention, ID)
  if redis.call('DECRBY', QUEUED_EPISODES, total) <= 0 then
    redis.call('DEL', QUEUED_EPISODES)
  end
  if state == 'done' and redis.call('HEXISTS', JOB, 'model') == 1 then
    redis.call('SADD', UNSCORED, ID)
  end
  redis.call('SREM', WEIGHTS_USERS, ID)
  release_weights(WEIGHTS, WEIGHTS_USERS)
  redis.call('PUBLISH', FINISH_CHANNEL, ID)
end

-- An open-ended job's result is its `gapless` first episodes, once they are `enough`.
local function finish_if_enough()
  local enough, gapless = unpack(redis.call('HMGET', JOB, 'enough', 'gapless'))
  if enough and tonumber(gapless) > 0 then
    finish('done', '')
  end
end
