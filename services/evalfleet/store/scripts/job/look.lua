#!lua flags=allow-oom
-- Reads a job's progress. First it ends the job if its deadline has passed, or if Redis has evicted
-- a part of it, since it would then never finish.
-- ARGV: id
-- Outcomes: seen, overdue, damaged

if not is_active() then
  return reply('seen')
end
local created, deadline, open = unpack(redis.call('HMGET', JOB, 'created', 'deadline', 'open'))
if deadline and now() >= created + deadline then
  finish('overdue', '')
  return reply('overdue')
end
local entry = redis.call('HRANDFIELD', TASKS)
if redis.call('HLEN', TASKS) ~= tonumber(open)
    or (entry and #redis.call('XRANGE', STREAM, entry, entry) == 0) then
  finish('invalid', 'Redis lost a part of this job. Check its maxmemory-policy, and submit again')
  return reply('damaged')
end
return reply('seen')
