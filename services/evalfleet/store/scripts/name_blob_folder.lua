#!lua flags=allow-oom
-- Records where the blobs are, unless another scheduler has just done so.
-- KEYS: the record
-- ARGV: its content (JSON)

redis.call('SET', KEYS[1], ARGV[1], 'NX')
