#!lua flags=allow-oom
-- Enqueues a job's next tasks, unless another scheduler has just done so.
-- ARGV: id, task bounds (JSON), a task's time limit (s)
-- Outcomes: extended, stale

local bounds = cjson.decode(ARGV[2])
if not is_active() or tonumber(job.planned) ~= bounds[1] then
  return reply('stale')
end
set('planned', enqueue(bounds, 0, ''))
set('limit', ARGV[3])
return reply('extended')
