#!lua flags=allow-oom
-- Renews the leases that an evaluator still owns. A copy has none, and lasts as long as its task.
-- A task's time counts as it runs, so a long one uses its tenant's share before it ends.
-- KEYS: each task's stream
-- ARGV: evaluator, its kind of device, then each task's entry, 1 if it is a copy, its job, and the seconds it has run
-- Reply: for each task, 1 if it is still wanted and 0 if it is lost

local function count_time(id, entry, ran)
  local job = PREFIX .. 'job:' .. id
  local pool, charged = unpack(redis.call('HMGET', job, 'pool', 'charged:' .. entry))
  if pool then
    charged = tonumber(charged) or 0
    redis.call('HSET', job, 'ran:' .. entry, ran, 'charged:' .. entry, math.max(ran, charged),
      'held_on', ARGV[2])
    charge(pool, tenant_of(id), math.max(ran - charged, 0))
  end
end

local evaluator, wanted = ARGV[1], {}
for i, stream in ipairs(KEYS) do
  local entry, is_copy, id, ran = unpack(ARGV, 4 * i - 1, 4 * i + 2)
  -- XCLAIM alone would take the task from any owner.
  local lease = lease_of(stream, entry)
  wanted[i] = lease and (is_copy == '1' or lease[2] == evaluator) and 1 or 0
  if wanted[i] == 1 and is_copy ~= '1' then
    redis.call('XCLAIM', stream, GROUP, evaluator, 0, entry, 'JUSTID')
    if tonumber(ran) > 0 then
      count_time(id, entry, tonumber(ran))
    end
  end
end
return wanted
