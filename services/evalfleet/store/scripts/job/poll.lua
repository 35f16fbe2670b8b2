#!lua flags=allow-oom
-- Reads a job's progress. First it ends the job if its deadline has passed, or if Redis has evicted
-- a part of it, since it would then never finish.
-- ARGV: id, 1 if the caller waits for the job
-- Outcomes: seen, overdue, damaged

local watching = ARGV[2] == '1'
if not is_active() then
  return reply('seen', watching)
end
if watching and job.watcher ~= CALLER and job.watcher ~= SEVERAL then
  set('watcher', job.watcher and SEVERAL or CALLER)
end
if job.deadline and now() >= job.created + job.deadline then
  finish('overdue', '')
  return reply('overdue')
end
local entry = redis.call('HRANDFIELD', TASKS)
if redis.call('HLEN', TASKS) ~= tonumber(job.open)
    or (entry and #redis.call('XRANGE', STREAM, entry, entry) == 0) then
  finish('invalid', 'Redis lost a part of this job. Check its maxmemory-policy, and submit again')
  return reply('damaged')
end
return reply('seen')
