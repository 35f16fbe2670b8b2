#!lua flags=allow-oom
-- Renews the leases that an evaluator still owns. A copy has none, and lasts as long as its task.
-- KEYS: each task's stream
-- ARGV: evaluator, then each task's entry and 1 if it is a copy
-- Reply: for each task, 1 if it is still wanted and 0 if it is lost

local evaluator, wanted = ARGV[1], {}
for i, stream in ipairs(KEYS) do
  local entry, is_copy = ARGV[2 * i], ARGV[2 * i + 1] == '1'
  -- XCLAIM alone would take the task from any owner.
  local lease = lease_of(stream, entry)
  wanted[i] = lease and (is_copy or lease[2] == evaluator) and 1 or 0
  if wanted[i] == 1 and not is_copy then
    redis.call('XCLAIM', stream, GROUP, evaluator, 0, entry, 'JUSTID')
  end
end
return wanted
