#!lua flags=allow-oom
-- Leases a waiting task to an evaluator. In each pool the tenant whose turn it is comes first, and
-- then its most urgent stream. Between pools, urgency decides within a tenant, and chance between two.
-- A job's first claim pins it to the evaluator's software. A task of a job that is pinned to another
-- is set aside: it stays in its stream, held in the name 'for:' and that software.
-- ARGV: evaluator, its software, whose slow tasks it would copy ('none', 'others' or 'any'), its pools
-- Reply: {stream, entry, fields, the job's software, its tasks' time limit, 1 for a copy}, or nil

local evaluator, software, copies = unpack(ARGV)
local pools = {unpack(ARGV, 4)}
local MOST_SET_ASIDE, OTHERS_FIRST_MS = 200, 400
local UNTIMED_TASK_SECONDS, MOST_CREDIT_SECONDS = 0.1, 2
local set_aside = 0

local function wakeup_of(pool)
  return PREFIX .. 'pool:' .. pool .. ':bell'
end

local function job_of(entry)
  return PREFIX .. 'job:' .. entry[2][2]
end

-- The list has a blank after each task, so that the stream's own order gets every other turn.
local function take_from_ahead(stream)
  local id = redis.call('LPOP', stream .. ':ahead')
  while id and id ~= '' do
    local entry = redis.call('XRANGE', stream, id, id)[1]
    if entry and not lease_of(stream, id) then
      local pin = software_of(unpack(redis.call('HMGET', job_of(entry), 'device', 'pin')))
      if (pin or software) == software and redis.call('EXISTS', job_of(entry)) == 1 then
        redis.call('HSET', job_of(entry), 'holder:' .. id, evaluator)
        return redis.call('XCLAIM', stream, GROUP, evaluator, 0, id, 'FORCE')[1]
      end
    end
    redis.call('LPOP', stream .. ':ahead')
    id = redis.call('LPOP', stream .. ':ahead')
  end
end

-- Also gives how it came by the entry.
local function next_entry(stream)
  local kept = redis.call('XPENDING', stream, GROUP, '-', '+', 1, 'for:' .. software)[1]
  if kept then
    return redis.call('XCLAIM', stream, GROUP, evaluator, 0, kept[1])[1], 'set aside'
  end
  local early = take_from_ahead(stream)
  if early then
    return early, 'ahead'
  end
  local read = redis.call('XREADGROUP', 'GROUP', GROUP, evaluator, 'COUNT', 1, 'STREAMS', stream, '>')
  return read and read[1][2][1], 'in order'
end

local function claim(stream, wakeup)
  while set_aside < MOST_SET_ASIDE do
    local entry, how = next_entry(stream)
    if not entry then
      return
    end
    local job = job_of(entry)
    local state, device, pin, limit, holder =
      unpack(redis.call('HMGET', job, 'state', 'device', 'pin', 'limit', 'holder:' .. entry[1]))
    pin = software_of(device, pin)
    local is_ours = not pin or pin == software
    if holder and how == 'in order' then -- It was taken ahead of its turn, which has now come.
      redis.call('XCLAIM', stream, GROUP, holder, 0, entry[1], 'JUSTID')
    -- The first release's evaluators would never look for a task that is set aside.
    -- And its schedulers count such a task as lost, so the evaluator must see if the software has gone.
    elseif is_ours or pin == UNSTATED or entry[2][8] ~= '0' then
      if state and is_ours and software ~= UNSTATED then
        redis.call('HSET', job, 'pin', software, 'since:' .. entry[1], whole(now()))
      end
      if how == 'set aside' then
        wake_software(wakeup, software)
      elseif how == 'ahead' or redis.call('XRANGE', stream, '(' .. entry[1], '+', 'COUNT', 1)[1] then
        wake(wakeup)
      end
      return {stream, entry[1], entry[2], pin or '', limit or '', 0}
    else
      redis.call('XCLAIM', stream, GROUP, 'for:' .. pin, 0, entry[1], 'JUSTID')
      wake_software(wakeup, pin)
      set_aside = set_aside + 1
    end
  end
  wake(wakeup)
end

local function copy(pool)
  local slow = PREFIX .. 'pool:' .. pool .. ':copies:' .. software
  local offers = redis.call('ZRANGE', slow, 0, 15, 'WITHSCORES')
  for i = 1, #offers, 2 do
    local stream, id = string.match(offers[i], '^(.+) (.+)$')
    local lease = lease_of(stream, id)
    local entry = lease and redis.call('XRANGE', stream, id, id)[1]
    local job = entry and job_of(entry)
    if not entry or redis.call('HEXISTS', job, 'since:' .. id) == 0 then
      redis.call('ZREM', slow, offers[i])
    -- The holder's other workers are likely to be slow as well.
    elseif lease[2] ~= evaluator or (copies == 'any' and now() - offers[i + 1] > OTHERS_FIRST_MS) then
      redis.call('ZREM', slow, offers[i])
      redis.call('HSET', job, 'since:' .. id, whole(now()))
      redis.call('HINCRBY', job, 'copies:' .. id, 1)
      wake_software(wakeup_of(pool), software)
      return {stream, id, entry[2], software, redis.call('HGET', job, 'limit') or '', 1}
    end
  end
end

local function streams_in_use(pool, tenant)
  local found = {}
  for rank, stream in ipairs(streams_of(pool, tenant)) do
    if redis.call('XLEN', stream) > 0 then
      table.insert(found, {stream = stream, rank = rank, tenant = tenant})
    end
  end
  return found
end

-- The pool's streams that have tasks, in their order. `tenants` has those of its shares.
local function line_of(pool)
  local line = streams_in_use(pool, DEFAULT_TENANT)
  if redis.call('EXISTS', shares_of(pool)) == 1 then
    if line[1] then -- The first release's schedulers know no shares, so it joins here.
      join(pool, DEFAULT_TENANT)
    end
    line = {tenants = redis.call('ZRANGE', shares_of(pool), 0, -1)}
    for _, tenant in ipairs(line.tenants) do
      for _, place in ipairs(streams_in_use(pool, tenant)) do
        table.insert(line, place)
      end
    end
  end
  line.pool = pool
  return line
end

-- A tenant whose turn it was, and that had nothing to run, cannot save that turn up for long.
local function pass_over(line, served)
  local shares = shares_of(line.pool)
  local level = redis.call('ZSCORE', shares, served or line.tenants[#line.tenants])
  for _, tenant in ipairs(line.tenants) do
    if tenant == served then
      break
    elseif streams_in_use(line.pool, tenant)[1] then
      redis.call('ZADD', shares, 'GT', level - MOST_CREDIT_SECONDS / weight_of(tenant), tenant)
    else
      redis.call('ZREM', shares, tenant)
      redis.call('DEL', unpack(streams_of(line.pool, tenant)))
    end
  end
  if #line.tenants == 1 and served == DEFAULT_TENANT then
    redis.call('DEL', shares)
  end
end

-- Or one tenant would get every free worker before its first task had been counted.
local function charge_in_advance(pool, tenant, entry, fields)
  local job = job_of({entry, fields})
  local state, seconds, done = unpack(redis.call('HMGET', job, 'state', 'seconds', 'done'))
  if state and redis.call('HEXISTS', job, 'charged:' .. entry) == 0 then
    local expected = done and done ~= '0' and (fields[6] - fields[4]) * seconds / done
    redis.call('HSET', job, 'charged:' .. entry, expected or UNTIMED_TASK_SECONDS)
    charge(pool, tenant, expected or UNTIMED_TASK_SECONDS)
  end
end

local function comes_before(one, other)
  if one.tenant == other.tenant then
    return one.rank < other.rank
  end
  return math.random() < 0.5
end

local function most_urgent(lines)
  local best
  for _, line in ipairs(lines) do
    best = line[1] and (not best or comes_before(line[1], best[1])) and line or best
  end
  return best
end

local lines = {}
for i, pool in ipairs(pools) do
  lines[i] = line_of(pool)
end
for line in most_urgent, lines do
  local place = table.remove(line, 1)
  local claimed = claim(place.stream, wakeup_of(line.pool))
  if claimed then
    if line.tenants then
      pass_over(line, place.tenant)
      charge_in_advance(line.pool, place.tenant, claimed[2], claimed[3])
    end
    for _, other in ipairs(lines) do
      if other[1] then
        wake(wakeup_of(other.pool))
      end
    end
    return claimed
  end
end
for _, line in ipairs(lines) do
  if line.tenants then
    pass_over(line)
  end
end
for _, pool in ipairs(copies == 'none' and {} or pools) do
  local copied = copy(pool)
  if copied then
    return copied
  end
end
