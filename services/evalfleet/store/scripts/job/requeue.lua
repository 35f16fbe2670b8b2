#!lua flags=allow-oom
-- Replaces a claimed task with new entries, which ends the claimant's right to commit it.
-- ARGV: id, entry, start, stop, least idle time (ms), new task bounds (JSON), losses, engine
-- Outcomes: requeued, stale

local entry, start, stop, least_idle, bounds, losses, engine = unpack(ARGV, 2)
local lease = lease_of(STREAM, entry)
if not lease or lease[3] < tonumber(least_idle) then
  return reply('stale')
end
if not is_open(entry, start, stop) then -- Only eviction leaves such an entry behind.
  redis.call('XACK', STREAM, GROUP, entry)
  redis.call('XDEL', STREAM, entry)
  return reply('stale')
end
if lease[2] == 'for:' .. (pinned_software() or '') then -- It is set aside, and keeps its place.
  redis.call('XCLAIM', STREAM, GROUP, lease[2], 0, entry, 'JUSTID')
  return reply('stale')
end
dequeue(entry)
enqueue(cjson.decode(bounds), losses, engine)
add_to_totals({retries = 1})
return reply('requeued')
