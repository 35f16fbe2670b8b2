"""Makes hostile messages of any type from its descriptor, so a new field or call is covered."""

import math

from google.protobuf.descriptor import FieldDescriptor as Field

INT32 = [0, 1, 2, 3, -1, 13, 501, 4097, 65_537, 2**31 - 1, -(2**31)]
INT64 = [*INT32, 2_000_001, 10_000_001, 2**32, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, 101.0, 1e-45, 3e38, math.inf, -math.inf, math.nan]
TEXTS = [
    *("", " ", "\0", "\n", "0", "0-0", "1-" + "9" * 19, "٣-٣", "cpu", "a:b", "{a}", "*", "%s{0}"),
    *("f" * 20, "f" * 64, "x" * 100_000, "\U0001f4a5" * 5_000, "é", "../..", "/", "-v1", "A-v"),
    *("CartPole", "CartPole-v99", "os:path", "a/b/c-v0", "A-v" + "9" * 190),
    *("m", "m@latest", "m@0", "m@-1", "m@٣", "m@" + "9" * 5_000, "@", "info/a", "float32", "O"),
    *("{}", "[]", "null", "{", '{"seconds": "x"}', '{"a": NaN}', '{"\\ud800": "\\ud800"}'),
    *('{"id": 1}', '{"max_episode_steps": -5}', '{"a": ' + "9" * 5_000 + "}", "[" * 30_000),
    '{"a":' * 900 + "1" + "}" * 900,
]
BYTES = [b"", b"\0", b"\1" * 3, bytes(4), bytes(8), b"\xff" * 4, b"\xff" * 8, bytes(100_000)]
VALUES = {
    Field.CPPTYPE_BOOL: [False, True],
    Field.CPPTYPE_DOUBLE: [*FLOATS, 1e308, -1e308, 5e-324],
    Field.CPPTYPE_ENUM: [0, 1, 2, 3, 4, 77, -1],
    Field.CPPTYPE_FLOAT: FLOATS,
    Field.CPPTYPE_INT32: INT32,
    Field.CPPTYPE_INT64: INT64,
    Field.CPPTYPE_STRING: TEXTS,
    Field.CPPTYPE_UINT32: [0, 1, 2**32 - 1],
    Field.CPPTYPE_UINT64: [0, 1, 2**64 - 1],
}


def spoil(message, random):
    """Change one field, at any depth. The rest stays valid, so that early checks pass."""
    if not message.DESCRIPTOR.fields:
        return
    fields = list(message.DESCRIPTOR.fields)
    # A field that holds a message stands for all the fields in it.
    shares = [len(each.message_type.fields) or 1 if each.message_type else 1 for each in fields]
    (field,) = random.choices(fields, shares)
    value = getattr(message, field.name)
    if random.random() < 0.05:
        message.ClearField(field.name)
    elif field.message_type and field.message_type.GetOptions().map_entry:
        key, item = field.message_type.fields
        if item.message_type:
            entry = value[_value(key, random)]
            for _ in item.message_type.fields:
                spoil(entry, random)
        else:
            value[_value(key, random)] = _value(item, random)
    elif field.message_type:
        spoil(value.add() if field.is_repeated else value, random)
    elif field.is_repeated:
        value.extend([_value(field, random)] * random.choice([1, 1, 2, 65]))
    else:
        setattr(message, field.name, _value(field, random))


def corrupt(data, random):
    """Bytes that may be no message at all."""
    place = random.randrange(len(data) + 1)
    rest = data[place + random.choice([0, 1, len(data)]) :]
    return data[:place] + random.randbytes(random.choice([0, 1, 1, 9])) + rest


def _value(field, random):
    return random.choice(BYTES if field.type == Field.TYPE_BYTES else VALUES[field.cpp_type])
