#!lua flags=allow-oom
-- Gives a complete upload of code its digest, or drops it if that code is stored already.
-- KEYS: the upload, the code, its users
-- ARGV: chunks, their bytes, tenant
-- Reply: 1, or 0 if Redis has lost some of the chunks, or 'stored_bytes' for a full quota

local upload, code, users = unpack(KEYS)
if not reserve(ARGV[3], {[code] = tonumber(ARGV[2])}) then
  return 'stored_bytes'
elseif redis.call('EXISTS', code) == 1 then
  redis.call('UNLINK', upload)
elseif redis.call('HLEN', upload) == tonumber(ARGV[1]) then
  redis.call('RENAME', upload, code)
else
  return 0
end
release_code(code, users)
return 1
