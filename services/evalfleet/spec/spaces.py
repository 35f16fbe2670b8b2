"""Gymnasium's spaces as JSON, which a dry run sends back. It loads Gymnasium only when called."""

import json
from typing import Any, NamedTuple

import numpy as np

from evalfleet.spec import checks, limits


class Spaces(NamedTuple):
    """An environment's Gymnasium spaces. A team's are Dicts, with a space for each agent."""

    observation: Any
    action: Any


def to_json(spaces: Spaces) -> str:
    text = json.dumps([*map(_described, spaces)], separators=(",", ":"))
    if len(text) > limits.SPACES_BYTES:
        raise checks.invalid("env", f"spaces of at most {limits.SPACES_BYTES:,} bytes", len(text))
    return text


def from_json(text: str) -> Spaces:
    return Spaces(*map(_built, json.loads(text)))


def _described(space: Any) -> dict[str, Any]:
    from gymnasium import spaces

    own: dict[str, Any]
    match space:
        case spaces.Box():
            own = {"type": "Box", "low": _short(space.low), "high": _short(space.high)}
            own |= {"shape": space.shape, "dtype": str(space.dtype)}
        case spaces.Discrete():
            own = {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
            own |= {"dtype": str(space.dtype)} if space.dtype != np.int64 else {}
        case spaces.MultiDiscrete():
            own = {"type": "MultiDiscrete", "nvec": space.nvec.tolist()}
            own |= {"start": space.start.tolist(), "dtype": str(space.dtype)}
        case spaces.MultiBinary():
            own = {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Text():
            own = {"type": "Text", "min_length": space.min_length, "max_length": space.max_length}
            own |= {"charset": "".join(space.character_list)}
        case spaces.Tuple():
            own = {"type": "Tuple", "spaces": [*map(_described, space.spaces)]}
        case spaces.Dict():
            parts = [[str(key), _described(part)] for key, part in space.spaces.items()]
            own = {"type": "Dict", "spaces": parts}
        case _:
            own = {"type": "Other", "text": repr(space)[:1000]}
    return own


def _short(bounds: Any) -> Any:
    return bounds.flat[0].item() if len(np.unique(bounds)) == 1 else bounds.ravel().tolist()


def _built(given: dict[str, Any]) -> Any:
    from gymnasium import spaces

    match kind := given.pop("type"):
        case "Box":
            shape, dtype = tuple(given["shape"]), np.dtype(given["dtype"])
            low, high = (np.resize(np.array(given[end], dtype), shape) for end in ("low", "high"))
            return spaces.Box(low, high, shape, dtype.type)
        case "Discrete" | "MultiDiscrete" | "MultiBinary" | "Text":
            return getattr(spaces, kind)(**given)
        case "Tuple":
            return spaces.Tuple(map(_built, given["spaces"]))
        case "Dict":
            return spaces.Dict([(key, _built(part)) for key, part in given["spaces"]])
    return type("Other", (spaces.Space,), {"__repr__": lambda _: given["text"]})()
