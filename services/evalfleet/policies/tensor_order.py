"""The order of a module's tensors, as far as their names tell it. Some file formats lose it."""

import re
import warnings
from functools import cmp_to_key
from itertools import combinations, takewhile

from evalfleet.spec.errors import InvalidJobError

# The order in which torch's own layers hold theirs.
_IN_A_LAYER = (
    *("weight", "weight_ih", "weight_hh", "in_proj_weight"),
    *("bias", "bias_ih", "bias_hh", "in_proj_bias", "running_mean", "running_var"),
)
_KNOWN = re.compile(rf"({'|'.join(_IN_A_LAYER)})(?:_l(\d+)(_reverse)?)?")
_ADVICE = "Name the module that they belong to, as in to_row(state, like=module)"


def in_module_order(names: list[str], is_read_back: bool) -> list[str]:
    """Raises InvalidJobError if they are out of order, and do not tell the whole of the order."""
    pairs = {pair: _comes_before(*map(str, pair)) for pair in combinations(names, 2)}
    unknown = [pair for pair, before in pairs.items() if before is None]
    if False not in pairs.values():
        if unknown and (is_read_back or names == sorted(names, key=str)):
            text = f"these tensors may have lost their order, as in a file. {_ADVICE}"
            warnings.warn(text, stacklevel=4)
        return names
    if unknown:
        raise InvalidJobError(
            "source: expected tensors in their module's order, got them in another, and nothing "
            f"tells whether {unknown[0][0]!r} or {unknown[0][1]!r} comes first. {_ADVICE}"
        )
    text = f"the tensors have been put in the order that torch's own layers have. {_ADVICE}"
    warnings.warn(text, stacklevel=4)
    return sorted(names, key=cmp_to_key(lambda a, b: -1 if _comes_before(str(a), str(b)) else 1))


def _comes_before(first: str, second: str) -> bool | None:
    paths = first.split("."), second.split(".")
    shared = len([*takewhile(lambda pair: pair[0] == pair[1], zip(*paths, strict=False))])
    one, other = (_place(path[shared:]) for path in paths)
    if one[0] != other[0]:
        return one[0] < other[0]
    return one[1] < other[1] if one[1] and other[1] else None


def _place(path: list[str]) -> tuple[bool, tuple[int, ...]]:
    """Whether it lies in a child, which follows a module's own tensors, and its rank if known."""
    if len(path) > 1:
        return True, (int(path[0]),) if path[0].isdecimal() else ()
    if not (known := _KNOWN.fullmatch("".join(path))):
        return False, ()
    return False, (int(known[2] or 0), bool(known[3]), _IN_A_LAYER.index(known[1]))
