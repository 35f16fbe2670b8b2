#!lua flags=allow-oom
-- Ends an open-ended job with the episodes that it has, or as soon as it has one.
-- ARGV: id
-- Outcomes: stopped, stale

if not is_active() then
  return reply('stale')
end
set('enough', '1')
set('stopped', '1')
finish_if_enough()
return reply('stopped')
