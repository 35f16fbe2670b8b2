#!lua flags=allow-oom
-- Counts keys that were stored while their tenant's bytes were not counted.
-- KEYS: those keys
-- ARGV: tenant, then each key's bytes

for i, key in ipairs(KEYS) do
  note_stored(ARGV[1], key, ARGV[i + 1])
end
