#!lua flags=no-writes
-- Counts a pool's tasks.
-- KEYS: its totals
-- ARGV: pool
-- Reply: {waiting, running, age of the oldest waiting (ms), totals as names and values}

local all, running, oldest = 0, 0, now()

-- An entry's id begins with the time that it was added.
local function note_waiting(entry)
  if entry then
    oldest = math.min(oldest, tonumber(string.match(entry[1], '^%d+')))
  end
end

for _, stream in ipairs(all_streams(ARGV[1])) do
  if redis.call('EXISTS', stream) == 1 then
    local group = redis.call('XINFO', 'GROUPS', stream)[1]
    local pending, last_delivered = group[6], group[8]
    all, running = all + redis.call('XLEN', stream), running + pending
    for _, holder in ipairs(pending > 0 and redis.call('XPENDING', stream, GROUP)[4] or {}) do
      if string.find(holder[1], '^for:') then -- These wait for evaluators of one software.
        running = running - holder[2]
        note_waiting(redis.call('XPENDING', stream, GROUP, '-', '+', 1, holder[1])[1])
      end
    end
    note_waiting(redis.call('XRANGE', stream, '(' .. last_delivered, '+', 'COUNT', 1)[1])
  end
end
return {all - running, running, all > running and now() - oldest or 0, redis.call('HGETALL', KEYS[1])}
