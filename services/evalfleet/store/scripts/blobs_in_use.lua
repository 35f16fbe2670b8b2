#!lua flags=allow-oom
-- Says whether a group of blobs is in use. It is not marked no-writes, so that a replica, whose
-- data may be old, refuses it.
-- KEYS: the job or the upload that wrote the group, then any weights that the upload became
-- ARGV: the group
-- Reply: 1 or 0

if redis.call('EXISTS', KEYS[1]) == 1 or (KEYS[2] and redis.call('HGET', KEYS[2], 'blobs') == ARGV[1]) then
  return 1
end
return 0
