"""Reads a pickle as data. It imports nothing and calls nothing that the pickle names.

Python's unpickler is not used even with an allow-list: NumPy's own constructors trust their
arguments, and a few opcodes can exhaust its memory or its stack.
"""

import pickletools
import re
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec import checks
from evalfleet.spec.errors import CheckpointError


@dataclass(eq=False, repr=False)
class PickledObject:
    """What a pickle says of an object: `name(*arguments)`, then given `state` and `items`."""

    name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None
    items: dict[Any, Any] = field(default_factory=dict)

    def __setitem__(self, key: object, value: object) -> None:
        self.items[key] = value


_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_EMPTY = {"EMPTY_DICT": dict, "EMPTY_LIST": list, "EMPTY_SET": list}
_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_LITERAL = re.compile(r"BININT\d?|LONG[14]|BINFLOAT|(SHORT_)?BIN(UNICODE|BYTES)8?|BYTEARRAY8")


def read(stream: IO[bytes], expected_names: re.Pattern[str]) -> Any:
    """The next pickle in `stream`, with a `PickledObject` for each object that is not built in.

    Raises:
        CheckpointError: It names a class or function that such a file has no use for.
    """
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def take(count: int) -> list[Any]:
        return [stack.pop() for _ in range(count)][::-1]

    def since_mark() -> list[Any]:
        return take(len(stack) - marks.pop())

    def named(module: object, name: object) -> PickledObject:
        if not isinstance(module, str) or not isinstance(name, str):
            raise ValueError("a name that is not text")
        if not expected_names.fullmatch(full := f"{module}.{name}"):
            raise CheckpointError(f"refused, since it names {full!r:.100}. Nothing in it was run.")
        return PickledObject(full)

    argument: Any
    for opcode, argument, _ in pickletools.genops(stream):
        match code := opcode.name:
            case "PROTO" | "FRAME" | "READONLY_BUFFER" | "STOP":
                pass
            case "MARK":
                marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "GLOBAL":
                stack.append(named(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                stack.append(named(*take(2)))
            case "REDUCE" | "NEWOBJ":
                maker, arguments = take(2)
                stack.append(PickledObject(maker.name, arguments))
            case "BINPERSID":
                stack.append(PickledObject("persistent", stack.pop()))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "TUPLE":
                stack.append(tuple(since_mark()))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                values = take(1) if code == "APPEND" else since_mark()
                stack[-1].extend(values)
            case "SETITEM" | "SETITEMS":
                values = take(2) if code == "SETITEM" else since_mark()
                for key, value in zip(values[::2], values[1::2], strict=True):
                    if not isinstance(key, str | int):  # Hashing nested tuples can take for ever.
                        raise ValueError("a key that is neither text nor an integer")
                    stack[-1][key] = value
            case _ if code in _TUPLES:
                stack.append(tuple(take(_TUPLES[code])))
            case _ if code in _EMPTY:
                stack.append(_EMPTY[code]())
            case _ if code in _CONSTANTS or _LITERAL.fullmatch(code):
                stack.append(_CONSTANTS.get(code, argument))
            case _:
                raise CheckpointError(f"refused, since it uses pickle's {code}. Nothing was run.")
    return stack.pop()


def mapping(value: Any) -> dict[Any, Any]:
    """A dict or an OrderedDict as a dict."""
    if isinstance(value, PickledObject) and value.name == "collections.OrderedDict":
        return value.items
    if not isinstance(value, dict):
        raise ValueError(f"{getattr(value, 'name', type(value).__name__)} in place of a dict")
    return value


def array(value: Any) -> NDArray[Any]:
    """A number, or a NumPy array or scalar of numbers."""
    if isinstance(value, int | float):
        return np.array(value, np.float64)
    match value.name.rpartition(".")[2]:
        case "_reconstruct":
            _, shape, dtype, in_columns, raw = value.state
            order = "F" if in_columns else "C"
        case "_frombuffer":
            raw, dtype, shape, order = value.arguments
        case _:
            (dtype, raw), shape, order = value.arguments, (), "C"
    kind = checks.choice("dtype", dtype.arguments[0], ("f2", "f4", "f8", "i1", "i2", "i4", "i8"))
    numbers: Any = np.frombuffer(raw, (">" if dtype.state[1] == ">" else "<") + kind)
    return np.asarray(numbers.reshape(shape, order=order))
