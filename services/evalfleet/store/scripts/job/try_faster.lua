#!lua flags=allow-oom
-- Moves a job whose first task did not run compiled to software that it has not been tried on.
-- ARGV: id, entry, start, stop, the software that ran the task, then those that may compile the job
-- Outcomes: moved, stale

local entry, start, stop, software = unpack(ARGV, 2, 5)
if is_open(entry, start, stop) and not is_pinned_to_other(software)
    and redis.call('HEXISTS', JOB, 'done') == 0 then
  redis.call('HSET', JOB, 'slow:' .. software, 1)
  for i = 6, #ARGV do
    local tried = redis.call('HMGET', JOB, 'slow:' .. ARGV[i], 'refused:' .. ARGV[i])
    if not tried[1] and not tried[2] then
      return move_to(ARGV[i], '')
    end
  end
end
return reply('stale')
