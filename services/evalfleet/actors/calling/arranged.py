"""Shows an actor each observation in the layout that its agent was trained on."""

from typing import Any

from gymnasium import spaces

from evalfleet.actors.actor import Noise
from evalfleet.actors.calling.actor import Act, CallingActor
from evalfleet.policies.origin import Part
from evalfleet.spec.weights import Matrix


def arranged_space(space: Any, layout: tuple[Part, ...]) -> Any:
    """With a Dict's keys in the agent's order, and images with their channels first."""
    if layout[0].key is None:
        return _in_shape(space, layout[0])
    return spaces.Dict([(str(part.key), _in_shape(space[part.key], part)) for part in layout])


class Arranged(CallingActor):
    """`actor` was built for the `arranged_space` of `space`."""

    def __init__(self, actor: CallingActor, space: Any, layout: tuple[Part, ...]) -> None:
        self._actor, self._is_dict = actor, layout[0].key is not None
        self._images = [
            part.key
            for part in layout
            if _is_transposed(space[part.key] if self._is_dict else space, part)
        ]

    def prepare(self, row: Matrix) -> None:
        self._actor.prepare(row)

    def begin(self, row: Matrix, noise: Noise, env: Any) -> Act:
        act, images = self._actor.begin(row, noise, env), self._images
        if not self._is_dict:
            return lambda image: act(image.transpose(2, 0, 1))
        return lambda seen: act({**seen, **{key: seen[key].transpose(2, 0, 1) for key in images}})


def _in_shape(space: Any, part: Part) -> Any:
    if not _is_transposed(space, part):
        return space
    low, high = (end.transpose(2, 0, 1) for end in (space.low, space.high))
    return spaces.Box(low, high, dtype=space.dtype)


def _is_transposed(space: Any, part: Part) -> bool:
    return part.kind == "Box" and space.shape != part.shape
