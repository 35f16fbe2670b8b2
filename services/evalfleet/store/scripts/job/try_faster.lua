#!lua flags=allow-oom
-- Moves a job whose first task did not run compiled to software that it has not been tried on.
-- If none is left, it goes back once to the software that has the most workers.
-- ARGV: id, entry, start, stop, the software that ran the task, a larger one or '',
--       then those that may compile the job
-- Outcomes: moved, stale

local entry, start, stop, software, largest = unpack(ARGV, 2, 6)
if is_open(entry, start, stop) and not is_pinned_to_other(software) and not job.done then
  redis.call('HSET', JOB, 'slow:' .. software, 1)
  for i = 7, #ARGV do
    local tried = redis.call('HMGET', JOB, 'slow:' .. ARGV[i], 'refused:' .. ARGV[i])
    if not tried[1] and not tried[2] then
      return move_to(ARGV[i], '')
    end
  end
  local was_slow, refused = unpack(redis.call('HMGET', JOB, 'slow:' .. largest, 'refused:' .. largest))
  if was_slow and not refused and redis.call('HSETNX', JOB, 'went_back', 1) == 1 then
    return move_to(largest, '')
  end
end
return reply('stale')
