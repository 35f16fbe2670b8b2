#!lua flags=no-writes
-- Reads a tenant's running totals as they were at the start of some minutes.
-- KEYS: its totals, then for each minute the set that has them by minute or by hour
-- ARGV: the minutes
-- Reply: for each, the episodes, steps, and CPU and GPU microseconds, with spaces between

local latest, answers = redis.call('HMGET', KEYS[1], 'episodes', 'steps', 'cpu', 'gpu'), {}
for i, minute in ipairs(ARGV) do
  answers[i] = redis.call('ZRANGE', KEYS[i + 1], minute, '+inf', 'BYSCORE', 'LIMIT', 0, 1)[1]
    or (latest[1] and table.concat(latest, ' ') or '0 0 0 0')
end
return answers
