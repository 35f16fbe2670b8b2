#!lua flags=allow-oom
-- Renews the leases that an evaluator still owns.
-- KEYS: each task's stream
-- ARGV: evaluator, then each task's entry
-- Reply: for each task, 1 if it was renewed and 0 if it is lost

local evaluator, renewed = ARGV[1], {}
for i, stream in ipairs(KEYS) do
  -- XCLAIM alone would take the task from any owner.
  local lease = lease_of(stream, ARGV[i + 1])
  renewed[i] = lease and lease[2] == evaluator and 1 or 0
  if renewed[i] == 1 then
    redis.call('XCLAIM', stream, GROUP, evaluator, 0, ARGV[i + 1], 'JUSTID')
  end
end
return renewed
