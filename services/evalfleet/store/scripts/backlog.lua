#!lua flags=no-writes
-- Counts a pool's tasks.
-- KEYS: its totals, then its streams
-- Reply: {waiting, running, age of the oldest waiting (ms), totals as names and values}

local all, running, oldest = 0, 0, now()
for i = 2, #KEYS do
  local stream = KEYS[i]
  if redis.call('EXISTS', stream) == 1 then
    local group = redis.call('XINFO', 'GROUPS', stream)[1]
    local pending, last_delivered = group[6], group[8]
    all, running = all + redis.call('XLEN', stream), running + pending
    -- An entry's id begins with the time that it was added.
    local first_waiting = redis.call('XRANGE', stream, '(' .. last_delivered, '+', 'COUNT', 1)[1]
    if first_waiting then
      oldest = math.min(oldest, tonumber(string.match(first_waiting[1], '^%d+')))
    end
  end
end
return {all - running, running, all > running and now() - oldest or 0, redis.call('HGETALL', KEYS[1])}
