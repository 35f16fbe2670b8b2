#!lua flags=allow-oom
-- Stores a task's outcomes and removes the task. The job's last commit finishes it.
-- If the task overran, its outcomes end before its stop, and the rest is enqueued again.
-- ARGV: id, entry, start, stop, where the outcomes end, outcomes, their bytes, failed, a cause of
--       failure, steps, seconds, the worker's seconds, the returns' sum, least and most, engine,
--       device, software, num_params, warning, fallback, spaces,
--       the most bytes of all outcomes, the most tasks to make of the rest, the most open tasks
-- Outcomes: committed, stale, other-software, other-engine, too-large

local entry, start, stop, reached, outcomes, bytes, failed, failure, steps, seconds, worker_seconds,
  returns, engine, device, software, num_params, warning, fallback, spaces, room, parts, window =
  unpack(ARGV, 2)
if not is_open(entry, start, stop) then
  return reply('stale')
end
if engine ~= '' and is_pinned_to_other(software_of(device)) then
  return pass_on(entry, start, stop)
end
dequeue(entry, {seconds = tonumber(worker_seconds), device = device, episodes = reached - start, steps = steps})

-- A job never mixes engines or devices: the first commit chooses, and a task that differs runs again.
local MOST_MISFITS_IN_A_ROW = 200
local chosen_engine, chosen_device = unpack(redis.call('HMGET', JOB, 'engine', 'device'))
if engine ~= '' and not chosen_engine then
  redis.call('HSET', JOB, 'engine', engine, 'device', device, 'warning', warning,
    'fallback', fallback)
elseif engine ~= '' and (engine ~= chosen_engine or device ~= chosen_device) then
  if redis.call('HINCRBY', JOB, 'misfits', 1) > MOST_MISFITS_IN_A_ROW then
    finish('invalid', 'pool: the job began with ' .. chosen_engine .. ' on ' .. chosen_device ..
      ', but the evaluators that take its tasks run them with ' .. engine .. ' on ' .. device ..
      '. Give each kind of evaluator its own pool')
  else
    enqueue({start, stop}, 0, chosen_engine)
    add_to_totals({retries = 1})
  end
  return reply('other-engine')
end
redis.call('HDEL', JOB, 'misfits')

if redis.call('HINCRBY', JOB, 'bytes', bytes) > tonumber(room) then
  finish('invalid', 'result: expected at most ' .. room .. ' bytes, got more. Ask for less')
  return reply('too-large')
end
if reached ~= stop then
  local count = math.max(math.min(parts, window - redis.call('HGET', JOB, 'open')), 1)
  local bounds = {}
  for i = 0, count do
    bounds[i + 1] = reached + math.floor((stop - reached) * i / count)
  end
  enqueue(bounds, 0, '')
  stop = reached
end
redis.call('HSET', RESULTS, start, outcomes)
if returns ~= '' then
  local sum, least, most = string.match(returns, '(%S+) (%S+) (%S+)')
  local was = redis.call('HGET', JOB, 'returns')
  if was then
    local was_sum, was_least, was_most = string.match(was, '(%S+) (%S+) (%S+)')
    returns = string.format('%.17g %.17g %.17g',
      sum + was_sum, math.min(least, was_least), math.max(most, was_most))
  end
  redis.call('HSET', JOB, 'returns', returns)
end
note_size()
if software ~= '' then
  redis.call('HSETNX', JOB, 'software', software)
end
if failure ~= '' then
  redis.call('HSETNX', JOB, 'failure', failure)
end
redis.call('HINCRBY', JOB, 'failed', failed)
redis.call('HINCRBY', JOB, 'steps', steps)
add_to_totals({episodes_done = whole(stop - start), episodes_failed = failed, steps = steps})
redis.call('HINCRBYFLOAT', JOB, 'seconds', seconds)
local total = tonumber(redis.call('HGET', JOB, 'total'))
if total == 0 then
  redis.call('HSET', JOB, 'num_params', num_params, 'spaces', spaces)
end
local gapless, budget = unpack(redis.call('HMGET', JOB, 'gapless', 'budget'))
if gapless then
  redis.call('HSET', JOB, 'ahead:' .. start, cjson.encode({stop, steps, failed}))
  while redis.call('HEXISTS', JOB, 'ahead:' .. gapless) == 1 do
    local task = cjson.decode(redis.call('HGET', JOB, 'ahead:' .. gapless))
    redis.call('HDEL', JOB, 'ahead:' .. gapless)
    gapless = task[1]
    local spent = redis.call('HINCRBY', JOB, 'gapless_steps', task[2])
    if task[3] ~= '0' or (budget and spent >= tonumber(budget)) then
      redis.call('HSET', JOB, 'enough', 1)
    end
  end
  redis.call('HSET', JOB, 'gapless', gapless)
end
if redis.call('HINCRBY', JOB, 'done', whole(stop - start)) == total then
  finish('done', '')
else
  finish_if_enough()
end
return reply('committed', redis.call('HGET', JOB, 'watcher') == CALLER)
