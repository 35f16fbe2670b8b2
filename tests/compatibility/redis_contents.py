"""Redis's keys as JSON, which any version of Redis can load. Bytes are written as Latin-1."""

import time

# They last for seconds, and the first names the machine.
_PASSING = ("evalfleet:1:evaluators", "evalfleet:1:request:")
# Their scores are times in milliseconds, by which schedulers forget jobs.
_TIMED = ("evalfleet:1:jobs:finished", "evalfleet:1:jobs:delivered")


def dump(redis):
    readers = {
        "string": redis.get,
        "hash": redis.hgetall,
        "set": lambda key: sorted(redis.smembers(key)),
        "list": lambda key: redis.lrange(key, 0, -1),
        "zset": lambda key: dict(redis.zrange(key, 0, -1, withscores=True)),
        "stream": lambda key: dict(redis.xrange(key)),
    }
    contents = {}
    for key in sorted(_text(redis.keys())):
        if not key.startswith(_PASSING):
            kind = redis.type(key).decode()
            contents[key] = {kind: _text(readers[kind](key))}
        if key in _TIMED:
            contents[key] = {"zset": _shifted(contents[key]["zset"], -_now())}
    return contents


def load(redis, contents):
    """No key expires, no task is leased, and finished jobs are as old as they were when dumped."""
    for key, typed in contents.items():
        ((kind, value),) = typed.items()
        value = _bytes(_shifted(value, _now()) if key in _TIMED else value)
        match kind:
            case "string":
                redis.set(key, value)
            case "hash":
                redis.hset(key, mapping=value)
            case "set":
                redis.sadd(key, *value)
            case "list":
                redis.rpush(key, *value)
            case "zset":
                redis.zadd(key, value)
            case "stream":
                redis.xgroup_create(key, "evaluators", 0, mkstream=True)
                for entry, fields in value.items():
                    redis.xadd(key, fields, entry)


def _now():
    return round(1000 * time.time())


def _shifted(scores, by):
    return {member: score + by for member, score in scores.items()}


def _text(value):
    return _converted(value, bytes, lambda data: data.decode("latin-1"))


def _bytes(value):
    return _converted(value, str, lambda text: text.encode("latin-1"))


def _converted(value, kind, convert):
    if isinstance(value, dict):
        return {convert(key): _converted(item, kind, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [_converted(item, kind, convert) for item in value]
    return convert(value) if isinstance(value, kind) else value
