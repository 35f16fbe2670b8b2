#!lua flags=no-writes
-- Counts a pool's tasks.
-- KEYS: its streams
-- Reply: {waiting, running}

local all, running = 0, 0
for _, stream in ipairs(KEYS) do
  if redis.call('EXISTS', stream) == 1 then
    all = all + redis.call('XLEN', stream)
    running = running + redis.call('XPENDING', stream, GROUP)[1]
  end
end
return {all - running, running}
