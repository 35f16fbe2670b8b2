#!lua flags=allow-oom
-- Stores a task's outcomes and removes the task. The job's last commit finishes it.
-- If the task overran, its outcomes end before its stop, and the rest is enqueued again.
-- ARGV: id, entry, start, stop, where the outcomes end, outcomes, their bytes, failed, a cause of
--       failure, steps, seconds, the worker's seconds, the returns' count, sum, least and most, engine,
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
if engine ~= '' and not job.engine then
  set('engine', engine)
  set('device', device)
  set('warning', warning)
  set('fallback', fallback)
elseif engine ~= '' and (engine ~= job.engine or device ~= job.device) then
  if add('misfits', 1) > MOST_MISFITS_IN_A_ROW then
    finish('invalid', 'pool: the job began with ' .. job.engine .. ' on ' .. job.device ..
      ', but the evaluators that take its tasks run them with ' .. engine .. ' on ' .. device ..
      '. Give each kind of evaluator its own pool')
  else
    enqueue({start, stop}, 0, job.engine)
    add_to_totals({retries = 1})
  end
  return reply('other-engine')
end
if job.misfits then
  set('misfits', nil)
end

if add('bytes', bytes) > tonumber(room) then
  finish('invalid', 'result: expected at most ' .. room .. ' bytes, got more. Ask for less')
  return reply('too-large')
end
if reached ~= stop then
  local count = math.max(math.min(parts, window - job.open), 1)
  local bounds = {}
  for i = 0, count do
    bounds[i + 1] = reached + math.floor((stop - reached) * i / count)
  end
  enqueue(bounds, 0, '')
  stop = reached
end
redis.call('HSET', RESULTS, start, outcomes)
note_size(job.bytes)
if returns ~= '' then
  local FOUR = '(%S+) (%S+) (%S+) (%S+)'
  local count, sum, least, most = string.match(returns, FOUR)
  local was_count, was_sum, was_least, was_most = string.match(job.returns or '', FOUR)
  set('returns', not was_count and returns or string.format('%d %.17g %.17g %.17g',
    count + was_count, sum + was_sum, math.min(least, was_least), math.max(most, was_most)))
end
if software ~= '' and not job.software then
  set('software', software)
end
if failure ~= '' and not job.failure then
  set('failure', failure)
end
add('failed', failed)
add('steps', steps)
add_to_totals({episodes_done = whole(stop - start), episodes_failed = failed, steps = steps})
set('seconds', string.format('%.9f', (job.seconds or 0) + seconds))
if job.total == '0' then
  set('num_params', num_params)
  set('spaces', spaces)
end
if job.gapless then
  redis.call('HSET', JOB, 'ahead:' .. start, cjson.encode({stop, steps, failed}))
  while redis.call('HEXISTS', JOB, 'ahead:' .. job.gapless) == 1 do
    local task = cjson.decode(redis.call('HGET', JOB, 'ahead:' .. job.gapless))
    redis.call('HDEL', JOB, 'ahead:' .. job.gapless)
    set('gapless', task[1])
    local spent = add('gapless_steps', task[2])
    if task[3] ~= '0' or (job.budget and spent >= tonumber(job.budget)) then
      set('enough', '1')
    end
  end
end
if add('done', stop - start) == tonumber(job.total) then
  finish('done', '')
else
  finish_if_enough()
end
return reply('committed', job.watcher == CALLER)
