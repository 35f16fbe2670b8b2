"""What is reported of a candidate's `info`, where some episodes may have given no value."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
# The option `info`: a reduction for each name, or several.
Wanted = Mapping[str, str | Sequence[str]]


def columns(info: Mapping[str, Values], wanted: Wanted) -> dict[str, Values]:
    """The first candidate's `result.info` as `(episodes,)` arrays, with `name[i]` for a vector.

    An environment may report an event only when it happens. So an episode with no value counts as
    0 for a success, for a sum, and where every value given is 0 or 1. Elsewhere 0 would be made
    up, and it stays NaN.
    """
    found = {}
    for key, gathered in info.items():
        name, reduction = _name_and_reduction(key, wanted)
        values = gathered[0]
        elements = (
            {key: values}
            if values.ndim == 1
            else {f"{key}[{i}]": element for i, element in enumerate(values.T)}
        )
        for label, element in elements.items():
            missing = np.isnan(element)
            is_zero = _is_zero_when_missing(name, reduction, element[~missing])
            found[label] = np.where(missing, 0.0, element) if is_zero else element
    return found


def given(values: Values) -> Values:
    """Those of a column's episodes that have a value."""
    return values[~np.isnan(values)]


def _name_and_reduction(key: str, wanted: Wanted) -> tuple[str, str]:
    if key in wanted:
        return key, how if isinstance(how := wanted[key], str) else how[0]
    name, _, reduction = key.rpartition(":")
    return name, reduction


def _is_zero_when_missing(name: str, reduction: str, others: Values) -> bool:
    if name.rpartition(".")[2] in ("is_success", "success"):
        return True
    # A name that no episode gave is more likely mistyped than always 0.
    return bool(others.size and (reduction == "sum" or np.isin(others, (0, 1)).all()))
