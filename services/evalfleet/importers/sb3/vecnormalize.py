"""The observation statistics in a pickled `VecNormalize`."""

import io
import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from evalfleet.importers import pickles
from evalfleet.policies.origin import Part
from evalfleet.spec.errors import CheckpointError

_NAMES = re.compile(
    r"stable_baselines3\.common\.(vec_env\.vec_normalize\.VecNormalize"
    r"|running_mean_std\.RunningMeanStd)"
    r"|gym(nasium)?\.(spaces\.[\w.]+|utils\.seeding\.[\w.]+)"
    r"|numpy\.(dtype|ndarray|random\.[\w.]+"
    r"|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))"
    # Older protocols name what they have no opcode for, and Python 3.7 a method with getattr.
    r"|collections\.(OrderedDict|deque)|builtins\.(getattr|set|frozenset|bytearray|slice|range)"
)
_STACKED = (
    ". If VecFrameStack was put around VecNormalize, save both files and read them with "
    "evalfleet.load, or train with VecNormalize outermost"
)


@dataclass(frozen=True)
class Statistics:
    """`moments` has the mean and then the variance of each key that is normalised, or of None."""

    moments: dict[str | None, NDArray[np.float64]]
    epsilon: float
    clip: float

    def stacked(self, frames: int) -> Self:
        """For observations that were normalised first, and then stacked."""
        tiled = {key: np.tile(both, frames) for key, both in self.moments.items()}
        return replace(self, moments=tiled)

    def frames_in(self, parts: tuple[Part, ...]) -> int:
        """How many observations the model sees at once, or 0 if it sees no stack of these."""
        sizes = {part.key: part.size for part in parts if part.kind == "Box"}
        ratios = {sizes.get(key, 0) / both[0].size for key, both in self.moments.items()}
        ratio = ratios.pop() if len(ratios) == 1 else 0.0
        return int(ratio) if ratio > 1 and ratio.is_integer() else 0

    def joined(self, keys: tuple[str, ...]) -> Self:
        """For these keys of a Dict as one vector."""
        return replace(self, moments={None: np.hstack([self.moments[key] for key in keys])})

    def fitted(self, parts: tuple[Part, ...]) -> Self:
        """In the shapes that the model sees. Raises CheckpointError if they are another's."""
        boxes = {part.key: part for part in parts if part.kind == "Box"}
        if not self.moments.keys() <= boxes.keys():
            own, given = (_named(keys) for keys in (boxes, self.moments))
            raise CheckpointError(f"expected statistics of the model's {own}, got those of {given}")
        shaped = {key: _in_shape(both, boxes[key]) for key, both in self.moments.items()}
        return replace(self, moments=shaped)


def read_statistics(pickled: bytes) -> Statistics | None:
    """None if only rewards were normalised."""
    wrapper = pickles.read(io.BytesIO(pickled), _NAMES)
    if not getattr(wrapper, "name", "").endswith(".VecNormalize"):
        raise CheckpointError("expected what VecNormalize.save writes, got another pickle")
    state = wrapper.state
    if not state["norm_obs"]:
        return None
    running = state["obs_rms"] if isinstance(state["obs_rms"], dict) else {None: state["obs_rms"]}
    moments = {
        key: np.array([pickles.array(one.state[name]) for name in ("mean", "var")], np.float64)
        for key, one in running.items()
    }
    epsilon, clip = (float(pickles.array(state[name])) for name in ("epsilon", "clip_obs"))
    return Statistics(moments, epsilon, clip)


def _in_shape(both: NDArray[np.float64], part: Part) -> NDArray[np.float64]:
    if (count := both[0].size) != part.size:
        raise CheckpointError(
            f"expected statistics of the model's {part.size} inputs, got those of {count}"
            + _STACKED * (part.size % count == 0)
        )
    if both.ndim == 4 and both.shape[1:] != part.shape:  # The channels were moved afterwards.
        both = both.transpose(0, 3, 1, 2)
    return both.reshape(2, *part.shape)


def _named(keys: Any) -> str:
    return "one Box" if None in keys else f"keys {[*keys]!r:.200}" if keys else "discrete inputs"
