"""Each opening of a pickle makes its own copy of the user's classes, with their attributes.

Cloudpickle would keep one class for the whole process, and what an episode left in it.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

Classes = Mapping[str, type]  # By cloudpickle's id for the original

# Where an environment that was built from a pickle keeps its classes, for its policy to share.
ATTRIBUTE = "_evalfleet_classes"

_opening: ContextVar[tuple[Classes, dict[str, type]]] = ContextVar("opening")


def of_each_opening(reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """From cloudpickle's way to rebuild a class."""
    make, (*arguments, class_id, extra), state, _, _, set_state = reduced
    own = class_id, make, (*arguments, None, extra)
    return _class, own, state, None, None, partial(_set_state, set_state)


@contextmanager
def sharing(shared: Classes) -> Iterator[dict[str, type]]:
    """A pickle that is opened in here takes those classes as they are. Gives the ones it makes."""
    made: dict[str, type] = {}
    token = _opening.set((shared, made))
    try:
        yield made
    finally:
        _opening.reset(token)


def _class(class_id: str, make: Callable[..., type], arguments: tuple[Any, ...]) -> type:
    shared, made = _opening.get()
    return shared.get(class_id) or made.setdefault(class_id, make(*arguments))


def _set_state(set_state: Callable[[type, Any], object], kind: type, state: Any) -> None:
    if all(kind is not one for one in _opening.get()[0].values()):
        set_state(kind, state)
