#!lua flags=allow-oom
-- Enqueues a job's next tasks, unless another scheduler has just done so.
-- ARGV: id, task bounds (JSON)
-- Outcomes: extended, stale

if not is_active() or tonumber(redis.call('HGET', JOB, 'planned')) ~= cjson.decode(ARGV[2])[1] then
  return reply('stale')
end
redis.call('HSET', JOB, 'planned', enqueue_between(ARGV[2], 0, ''))
return reply('extended')
