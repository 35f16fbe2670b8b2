#!lua flags=allow-oom
-- Replaces a claimed task with new entries, which ends the claimant's right to commit it.
-- ARGV: id, entry, start, stop, least idle time (ms), new task bounds (JSON), losses, engine
-- Outcomes: requeued, stale

local entry, start, stop, least_idle, bounds, losses, engine = unpack(ARGV, 2)
local lease = lease_of(STREAM, entry)
if not lease or lease[3] < tonumber(least_idle) or not is_open(entry, start, stop) then
  return reply('stale')
end
dequeue(entry)
enqueue_between(bounds, losses, engine)
return reply('requeued')
