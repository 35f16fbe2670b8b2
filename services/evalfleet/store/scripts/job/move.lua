#!lua flags=allow-oom
-- Begins a job again on other software, because the last evaluator of its own has gone.
-- ARGV: id, the software that has gone, then those to move to, the best first
-- Outcomes: moved, stale, too-often

local MOST_MOVES = 10
local gone, other = ARGV[2], nil
for i = #ARGV, 3, -1 do
  other = redis.call('HEXISTS', JOB, 'refused:' .. ARGV[i]) == 0 and ARGV[i] or other
end
if not other or not is_active() or pinned_software() ~= gone then
  return reply('stale')
end
if redis.call('HINCRBY', JOB, 'moves', 1) > MOST_MOVES then
  finish('invalid', 'pool: the software of its evaluators changed more than ' .. MOST_MOVES ..
    ' times while the job ran, and a job never mixes two. `evalfleet status` shows what they have')
  return reply('too-often')
end
if job.done then
  redis.call('HSET', JOB, 'ran_on', gone)
end
return move_to(other, 'running again from its start on the software ' .. other ..
  ', since the last evaluator with the software ' .. gone .. ' has gone')
