#!lua flags=allow-oom
-- Ends a job that the holder of one of its tasks found unable to run.
-- ARGV: id, entry, start, stop, reason
-- Outcomes: committed, stale

if not is_open(ARGV[2], ARGV[3], ARGV[4]) then
  return reply('stale')
end
finish('invalid', ARGV[5])
return reply('committed')
