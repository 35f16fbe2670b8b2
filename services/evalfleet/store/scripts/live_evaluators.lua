#!lua flags=allow-oom
-- Lists the live evaluators, and forgets the others.
-- KEYS: the evaluators, their details
-- Reply: a list of {description, details}

local all, live, time = redis.call('HGETALL', KEYS[1]), {}, now()
for i = 1, #all, 2 do
  local holds_until, description = string.match(all[i + 1], '^(%d+) (.*)$')
  if tonumber(holds_until) > time then
    table.insert(live, {description, redis.call('HGET', KEYS[2], all[i]) or '{}'})
  else
    redis.call('HDEL', KEYS[1], all[i])
    redis.call('HDEL', KEYS[2], all[i])
  end
end
return live
