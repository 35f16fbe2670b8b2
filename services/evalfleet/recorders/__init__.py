"""What is kept of an episode, besides its return and its length.

A loop hands over the steps that it has played, as named arrays with a row a step. So a recorder is
written once, in NumPy, and works in every loop. It is the `RECORDER` of the module that has its
option's name.
"""

import importlib

from evalfleet.recorders.recorder import Recorder


def named(name: str) -> type[Recorder]:
    recorder: type[Recorder] = importlib.import_module(f"{__name__}.{name}").RECORDER
    return recorder
