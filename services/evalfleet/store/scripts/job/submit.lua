-- Accepts a job, with its first tasks. It has no flags line, so that a full Redis refuses it only
-- at its first write, and a job that is already accepted can still be confirmed.
-- KEYS: after the usual ones, an upload that holds the weights, unless they are stored already
-- ARGV: id, spec, other fields (JSON), task bounds (JSON), most jobs, most episodes,
--       the upload's chunks, then any fields and values that the tasks are to carry
-- Outcomes: accepted, repeated, full, no-weights, no-code

if redis.call('EXISTS', JOB) == 1 then
  return reply('repeated')
end
local fields, upload = cjson.decode(ARGV[3]), KEYS[#KEYS]
local queued = tonumber(redis.call('GET', QUEUED_EPISODES) or 0)
if redis.call('ZCARD', ACTIVE) >= tonumber(ARGV[5]) or queued + fields.total > tonumber(ARGV[6]) then
  return reply('full')
end
local stored = redis.call('EXISTS', WEIGHTS) == 1
if fields.rows > 0 and not stored and redis.call('HLEN', upload) ~= 2 + ARGV[7] then
  return reply('no-weights')
end
for i = FIRST_CODE, #KEYS - 1, 2 do
  if redis.call('EXISTS', KEYS[i]) == 0 then
    return reply('no-code')
  end
end

local time, words = now(), {}
for name, value in pairs(fields) do
  table.insert(words, name)
  table.insert(words, type(value) == 'number' and whole(value) or value)
end
redis.call('HSET', JOB, 'spec', ARGV[2], 'state', 'active', 'created', whole(time), unpack(words))
if fields.total > 0 then
  if fields.rows > 0 and not stored then
    redis.call('RENAME', upload, WEIGHTS)
  end
  redis.call('PERSIST', WEIGHTS)
  redis.call('SADD', WEIGHTS_USERS, ID)
  redis.call('INCRBY', QUEUED_EPISODES, whole(fields.total))
end
for i = FIRST_CODE, #KEYS - 1, 2 do
  redis.call('PERSIST', KEYS[i])
  redis.call('SADD', KEYS[i + 1], ID)
end
redis.call('ZADD', ACTIVE, whole(time), ID)
redis.call('HSET', JOB, 'planned', enqueue(cjson.decode(ARGV[4]), 0, '', unpack(ARGV, 8)))
return reply('accepted')
