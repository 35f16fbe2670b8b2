#!lua flags=allow-oom
-- Reads a job's progress, and first ends the job if its deadline has passed.
-- ARGV: id
-- Outcomes: seen, overdue

local created, deadline = unpack(redis.call('HMGET', JOB, 'created', 'deadline'))
if deadline and is_active() and now() >= created + deadline then
  finish('overdue', '')
  return reply('overdue')
end
return reply('seen')
