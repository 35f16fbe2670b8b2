#!lua flags=allow-oom
-- Takes the keys that have gone out of a page of what a tenant stores.
-- KEYS: what it stores
-- ARGV: the cursor
-- Reply: the next cursor, or 0

local stored = KEYS[1]
local cursor, page = unpack(redis.call('HSCAN', stored, ARGV[1], 'COUNT', 256))
for i = 1, #page, 2 do
  if page[i] ~= 'total' and redis.call('EXISTS', page[i]) == 0
      and redis.call('HDEL', stored, page[i]) == 1 then
    redis.call('HINCRBY', stored, 'total', whole(-page[i + 1]))
  end
end
if redis.call('HLEN', stored) == 1 then
  redis.call('DEL', stored)
end
return cursor
