#!lua flags=allow-oom
-- Cancels a job, unless an evaluator has begun on it.
-- ARGV: id, message
-- Outcomes: cancelled, stale

if not is_active() or job.done then
  return reply('stale')
end
for _, entry in ipairs(redis.call('HKEYS', TASKS)) do
  local lease = lease_of(STREAM, entry)
  if lease and not string.find(lease[2], '^for:') then
    return reply('stale')
  end
end
finish('cancelled', ARGV[2])
return reply('cancelled')
