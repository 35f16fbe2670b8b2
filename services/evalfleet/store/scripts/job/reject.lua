#!lua flags=allow-oom
-- Moves a job that one kind of software cannot run to another, or ends it if all have refused.
-- ARGV: id, entry, start, stop, reason, the software that refuses (or '' if none could run it),
--       then each software of the pool's live evaluators, the best first
-- Outcomes: committed, stale, other-software, moved

local entry, start, stop, reason, software = unpack(ARGV, 2, 6)
if not is_open(entry, start, stop) then
  return reply('stale')
end
if software ~= '' then
  if is_pinned_to_other(software) then
    return pass_on(entry, start, stop)
  end
  redis.call('HSET', JOB, 'refused:' .. software, reason)
  local reasons, differ = {'On software ' .. software .. ': ' .. reason}, false
  for i = 7, #ARGV do
    local refusal = redis.call('HGET', JOB, 'refused:' .. ARGV[i])
    if not refusal then
      return move_to(ARGV[i], '')
    elseif refusal ~= reason and #reasons < 3 then
      table.insert(reasons, 'On software ' .. ARGV[i] .. ': ' .. refusal)
      differ = true
    end
  end
  local ran_on = redis.call('HGET', JOB, 'ran_on') -- It has gone, and the job waits for its return.
  if ran_on and redis.call('HEXISTS', JOB, 'refused:' .. ran_on) == 0 then
    return move_to(ran_on, '')
  end
  reason = differ and 'no evaluator of the pool can run it.\n' .. table.concat(reasons, '\n') or reason
end
finish('invalid', reason)
return reply('committed')
