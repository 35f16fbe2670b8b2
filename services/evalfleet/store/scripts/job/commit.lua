#!lua flags=allow-oom
-- Stores a task's outcomes and removes the task. The job's last commit finishes it.
-- ARGV: id, entry, start, stop, outcomes, failed, steps, seconds, engine, num_params, warning
-- Outcomes: committed, stale, other-engine

local entry, start, stop, outcomes, failed, steps, seconds, engine, num_params, warning =
  unpack(ARGV, 2)
if not is_open(entry, start, stop) then
  return reply('stale')
end
dequeue(entry)

-- A job never mixes engines: the first commit chooses, and a task that differs runs again.
if engine ~= '' and redis.call('HSETNX', JOB, 'engine', engine) == 1 then
  redis.call('HSET', JOB, 'warning', warning)
elseif engine ~= '' and redis.call('HGET', JOB, 'engine') ~= engine then
  enqueue(start, stop, 0, redis.call('HGET', JOB, 'engine'))
  return reply('other-engine')
end

redis.call('HSET', RESULTS, start, outcomes)
redis.call('HINCRBY', JOB, 'failed', failed)
redis.call('HINCRBY', JOB, 'steps', steps)
redis.call('HINCRBYFLOAT', JOB, 'seconds', seconds)
local total = tonumber(redis.call('HGET', JOB, 'total'))
if total == 0 then
  redis.call('HSET', JOB, 'num_params', num_params)
end
if redis.call('HINCRBY', JOB, 'done', stop - start) == total then
  finish('done', '')
end
return reply('committed')
