#!lua flags=allow-oom
-- Leases a waiting task to an evaluator, from the first stream that has one for its software.
-- A job's first claim pins it to that software. A task of a job that is pinned to another is set
-- aside: it stays in its stream, held in the name 'for:' and that software.
-- KEYS: each stream, followed by its pool's wake-up list and its slow tasks for this software
-- ARGV: evaluator, its software, what jobs' keys begin with, 1 if it would run a copy of a slow task
-- Reply: {stream, entry, fields, the job's software, its tasks' time limit, 1 for a copy}, or nil

local evaluator, software, job_prefix, is_idle = unpack(ARGV)
local MOST_SET_ASIDE, OTHERS_FIRST_MS = 200, 400
local time, set_aside = now(), 0

local function set_aside_for_us(stream)
  return redis.call('XPENDING', stream, GROUP, '-', '+', 1, 'for:' .. software)[1]
end

-- Also gives whether it had been set aside.
local function next_entry(stream)
  local kept = set_aside_for_us(stream)
  if kept then
    return redis.call('XCLAIM', stream, GROUP, evaluator, 0, kept[1])[1], true
  end
  local read = redis.call('XREADGROUP', 'GROUP', GROUP, evaluator, 'COUNT', 1, 'STREAMS', stream, '>')
  return read and read[1][2][1]
end

local function claim(stream, wakeup)
  while set_aside < MOST_SET_ASIDE do
    local entry, was_set_aside = next_entry(stream)
    if not entry then
      return
    end
    local job = job_prefix .. entry[2][2]
    local state, device, pin, limit = unpack(redis.call('HMGET', job, 'state', 'device', 'pin', 'limit'))
    pin = software_of(device, pin)
    -- The first release's evaluators would never look for a task that is set aside.
    -- And its schedulers count such a task as lost, so the evaluator must see if the software has gone.
    local is_ours = not pin or pin == software
    if is_ours or pin == UNSTATED or entry[2][8] ~= '0' then
      if state and is_ours and software ~= UNSTATED then
        redis.call('HSET', job, 'pin', software, 'since:' .. entry[1], whole(time))
      end
      if was_set_aside then
        wake_software(wakeup, software)
      elseif redis.call('XRANGE', stream, '(' .. entry[1], '+', 'COUNT', 1)[1] then
        wake(wakeup)
      end
      return {stream, entry[1], entry[2], pin or '', limit or '', 0}
    end
    redis.call('XCLAIM', stream, GROUP, 'for:' .. pin, 0, entry[1], 'JUSTID')
    wake_software(wakeup, pin)
    set_aside = set_aside + 1
  end
  wake(wakeup)
end

local function copy(slow, wakeup)
  local offers = redis.call('ZRANGE', slow, 0, 15, 'WITHSCORES')
  for i = 1, #offers, 2 do
    local stream, id = string.match(offers[i], '^(.+) (.+)$')
    local lease = lease_of(stream, id)
    local entry = lease and redis.call('XRANGE', stream, id, id)[1]
    local job = entry and job_prefix .. entry[2][2]
    if not entry or redis.call('HEXISTS', job, 'since:' .. id) == 0 then
      redis.call('ZREM', slow, offers[i])
    -- The holder's other workers are likely to be slow as well.
    elseif lease[2] ~= evaluator or time - offers[i + 1] > OTHERS_FIRST_MS then
      redis.call('ZREM', slow, offers[i])
      redis.call('HSET', job, 'since:' .. id, whole(time))
      redis.call('HINCRBY', job, 'copies:' .. id, 1)
      wake_software(wakeup, software)
      return {stream, id, entry[2], software, redis.call('HGET', job, 'limit') or '', 1}
    end
  end
end

local claimed
for i = 1, #KEYS, 3 do
  if redis.call('XLEN', KEYS[i]) > 0 then
    if claimed then
      wake(KEYS[i + 1])
    else
      claimed = claim(KEYS[i], KEYS[i + 1])
    end
  end
end
for i = 1, is_idle == '1' and #KEYS or 0, 3 do
  claimed = claimed or copy(KEYS[i + 2], KEYS[i + 1])
end
return claimed
