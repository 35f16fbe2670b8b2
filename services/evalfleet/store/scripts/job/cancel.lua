#!lua flags=allow-oom
-- Ends a job that has not finished. Its evaluators learn of it when they next renew.
-- ARGV: id
-- Outcomes: cancelled, stale

if not is_active() then
  return reply('stale')
end
finish('cancelled', '')
return reply('cancelled')
