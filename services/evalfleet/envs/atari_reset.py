"""A seeded reset that does not load the game again, which takes as long as 300 steps.

ale-py loads it only to seed the generator of sticky actions. Putting back the state that the first
load gave, with that generator seeded anew, comes to the same.
"""

import contextlib
import struct
from typing import Any

import numpy as np

_LENGTH = struct.Struct("<i")
# A saved state is six integers, the console's state after its length, and two more integers.
_HEAD, _TAIL = 6 * _LENGTH.size, 2 * _LENGTH.size


def skip_reloading(game: Any) -> None:
    """For a game that has just been made. Nothing changes if its state is not as expected.

    That is so if the game draws from the generator while it loads, or saves in another format.
    """
    ale = game.ale
    with contextlib.suppress(UnicodeDecodeError):  # An old ale-py takes a state for text.
        state = ale.cloneState(include_rng=True)
        saved: bytes = state.serialize()
        head, tail = saved[:_HEAD], saved[-_TAIL:]
        console = saved[_HEAD + _LENGTH.size : -_TAIL].removesuffix(_generator(ale))

        def seeded() -> bytes:
            return head + _with_length(console + _generator(ale)) + tail

        if seeded() == saved:
            game.load_game = lambda: ale.restoreState(type(state)(seeded()))


def _generator(ale: Any) -> bytes:
    """A Mersenne Twister that was just given the emulator's seed, as C++ writes one."""
    state: Any = np.random.RandomState(ale.getInt("random_seed") % 2**32).get_state()
    return _with_length(" ".join(map(str, [*state[1].tolist(), state[2]])).encode())


def _with_length(text: bytes) -> bytes:
    return _LENGTH.pack(len(text)) + text
