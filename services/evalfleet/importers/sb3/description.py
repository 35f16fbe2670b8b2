"""Reads an archive's `data`: only its readable fields, and never a `:serialized:` one."""

import ast
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalfleet.policies.origin import Part
from evalfleet.spec import checks
from evalfleet.spec.errors import CheckpointError

Data = Mapping[str, Any]

_KINDS = "Box", "Discrete", "MultiDiscrete", "MultiBinary"
# In the `repr` of a Dict's spaces, as a dict or as a list of pairs.
_KEY = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")[:,] (\w+)\(""")
_BOX = re.compile(r"(.*), (.*), \(([\d, ]*)\), (\w+)\)", re.DOTALL)
_MOST_BOUNDS = 1000  # NumPy prints no more, so any others are not known.


def class_name(text: object) -> str:
    found = re.fullmatch(r"<class '([\w.<>]{1,200})'>", str(text))
    return found[1] if found else f"{text!r:.200}"


def observations(data: Data) -> tuple[Part, ...]:
    space = data["observation_space"]
    if _kind(space) != "Dict":
        return (_part("observation_space", space),)
    _, *pieces = _KEY.split(space["spaces"])
    return tuple(
        replace(_printed_part(f"observation_space[{key}]", kind, text), key=ast.literal_eval(key))
        for key, kind, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True)
    )


def action(data: Data) -> Part:
    return _part("action_space", data["action_space"])


def is_image(part: Part) -> bool:
    """What Stable-Baselines3 divides by 255."""
    return part.has_pixels and (part.low, part.high) == ((0,), (255,))


def is_first_her(data: Data) -> bool:
    """Before release 1.1, HER was an algorithm that showed its model a Dict as one vector."""
    return "model_class" in data and _kind(data["observation_space"]) == "Box"


def algorithm(data: Data) -> str:
    """As the RL Zoo names it."""
    module = data["policy_class"]["__module__"].split(".")
    if module[1:-1] == ["common"]:
        return "trpo" if "cg_max_steps" in data else "ppo" if "clip_range" in data else "a2c"
    if module[-2] == "td3" and (data.get("policy_delay"), data.get("target_noise_clip")) == (1, 0):
        return "ddpg"
    return {"recurrent": "ppo_lstm", "maskable": "ppo_mask"}.get(module[-2], str(module[-2]))


def _kind(space: Data) -> str:
    return class_name(space[":type:"]).rpartition(".")[2]


def _part(field: str, space: Data) -> Part:
    _check_start(field, space.get("start", 0))
    match kind := _checked_kind(field, _kind(space)):
        case "Box":
            shape = space["_shape" if "_shape" in space else "shape"]
            return _box(shape, space["dtype"], str(space["low"]), str(space["high"]))
        case "MultiDiscrete":
            return Part(kind, _integers(space["nvec"]))
    return Part(kind, _integers(space["n"]))


def _printed_part(field: str, kind: str, text: str) -> Part:
    """`text` follows the bracket after the kind."""
    if _checked_kind(field, kind) == "Box":
        if not (box := _BOX.match(text)):
            raise checks.invalid(field, "a Box with its bounds, shape and type", text)
        return _box(_integers(box[3]), box[4], box[1], box[2])
    sizes, _, start = text.partition("start=")
    _check_start(field, start)
    return Part(kind, _integers(sizes.partition("dtype=")[0]))


def _box(shape: Any, dtype: str, *bounds: str) -> Part:
    size, ends = math.prod(shape), []
    for text in bounds:
        words = re.sub(r"[\[\]]|\.\.\.", " ", text.replace("True", "1").replace("False", "0"))
        values = [float(word) for word in words.split()]
        ends.append(values[:1] if len(set(values)) == 1 else values if len(values) == size else [])
    longest = max(map(len, ends))
    if not all(ends) or longest > _MOST_BOUNDS:
        return Part("Box", shape, dtype=dtype)
    low, high = (tuple(end * (longest // len(end))) for end in ends)
    return Part("Box", shape, None, dtype, low, high)


def _integers(text: object) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\b\d+\b", str(text))))


def _checked_kind(field: str, kind: str) -> str:
    if kind not in _KINDS:
        raise CheckpointError(f"{field}: expected one of {', '.join(_KINDS)}, got {kind!r:.100}")
    return kind


def _check_start(field: str, start: object) -> None:
    """Stable-Baselines3 counts from 0 whatever the space says."""
    if any(_integers(start)):
        raise checks.invalid(f"{field}.start", "0", start)
