#!lua flags=allow-oom
-- Offers a job's slow tasks to idle evaluators. A copy reports under its task's own entry, so
-- whichever finishes first is committed, and the other is stale.
-- ARGV: id, the list of slow tasks, the ms that an episode may take, and a task beyond that
-- Outcomes: the number of new offers

local MOST_COPIES, OFFER_MS = 2, 5000
local slow, episode_ms, spare_ms = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local tasks, time, offers = redis.call('HGETALL', TASKS), now(), 0
for i = 1, #tasks, 2 do
  local entry, start, stop = tasks[i], string.match(tasks[i + 1], '(%d+) (%d+)')
  local since, copies = unpack(redis.call('HMGET', JOB, 'since:' .. entry, 'copies:' .. entry))
  if since and time - since > (stop - start) * episode_ms + spare_ms
      and tonumber(copies or 0) < MOST_COPIES then
    local stored = redis.call('XRANGE', STREAM, entry, entry)[1]
    -- A task that has been lost before may be what kills its evaluators.
    if stored and stored[2][8] == '0' then
      offers = offers + redis.call('ZADD', slow, 'NX', whole(time), STREAM .. ' ' .. entry)
      redis.call('PEXPIRE', slow, OFFER_MS)
      wake_software(WAKEUP, pinned_software())
    end
  end
end
return reply(tostring(offers))
