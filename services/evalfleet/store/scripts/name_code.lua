#!lua flags=allow-oom
-- Gives a complete upload of code its digest, or drops it if that code is stored already.
-- KEYS: the upload, the code, its users
-- ARGV: chunks
-- Reply: 1, or 0 if Redis has lost some of the chunks

local upload, code, users = unpack(KEYS)
if redis.call('EXISTS', code) == 1 then
  redis.call('UNLINK', upload)
elseif redis.call('HLEN', upload) == tonumber(ARGV[1]) then
  redis.call('RENAME', upload, code)
else
  return 0
end
release_code(code, users)
return 1
