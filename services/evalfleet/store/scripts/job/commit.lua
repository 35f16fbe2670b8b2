#!lua flags=allow-oom
-- Stores a task's outcomes and removes the task. The job's last commit finishes it.
-- ARGV: id, entry, start, stop, outcomes, failed, steps, seconds, engine, device, num_params, warning,
--       fallback, spaces, the most bytes of all outcomes
-- Outcomes: committed, stale, other-engine, too-large

local entry, start, stop, outcomes, failed, steps, seconds, engine, device, num_params, warning,
  fallback, spaces, room = unpack(ARGV, 2)
if not is_open(entry, start, stop) then
  return reply('stale')
end
dequeue(entry)

-- A job never mixes engines or devices: the first commit chooses, and a task that differs runs again.
local MOST_MISFITS_IN_A_ROW = 200
local chosen_engine, chosen_device = unpack(redis.call('HMGET', JOB, 'engine', 'device'))
if engine ~= '' and not chosen_engine then
  redis.call('HSET', JOB, 'engine', engine, 'device', device, 'warning', warning,
    'fallback', fallback)
elseif engine ~= '' and (engine ~= chosen_engine or device ~= chosen_device) then
  if redis.call('HINCRBY', JOB, 'misfits', 1) > MOST_MISFITS_IN_A_ROW then
    finish('invalid', 'pool: the job began on ' .. chosen_device .. ', but the evaluators that ' ..
      'take its tasks run them on ' .. device .. '. Give each kind of evaluator its own pool')
  else
    enqueue({start, stop}, 0, chosen_engine)
    add_to_totals({retries = 1})
  end
  return reply('other-engine')
end
redis.call('HDEL', JOB, 'misfits')

if redis.call('HINCRBY', JOB, 'bytes', #outcomes) > tonumber(room) then
  finish('invalid', 'result: expected at most ' .. room .. ' bytes, got more. Ask for less')
  return reply('too-large')
end
redis.call('HSET', RESULTS, start, outcomes)
redis.call('HINCRBY', JOB, 'failed', failed)
redis.call('HINCRBY', JOB, 'steps', steps)
add_to_totals({episodes_done = stop - start, episodes_failed = failed, steps = steps})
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
if redis.call('HINCRBY', JOB, 'done', stop - start) == total then
  finish('done', '')
else
  finish_if_enough()
end
return reply('committed', redis.call('HGET', JOB, 'watcher') == CALLER)
