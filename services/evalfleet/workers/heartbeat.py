"""A few shared bytes in which a worker shows where it is. They outlive its crash."""

import mmap

from evalfleet.spec.heartbeat import NO_EPISODE, PREPARING
from evalfleet.workers.worker import Abandoned

_EPISODE, _TIMED, _BEATS, _STOP = range(4)
BYTES = 32


class SharedHeartbeat:
    """The worker writes it through the `Heartbeat` methods. Its parent uses the rest."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, BYTES)
        self._slots = memoryview(self._memory).cast("q")

    def stepping(self, episode: int) -> None:
        slots = self._slots
        slots[_EPISODE], slots[_TIMED] = episode, 1
        slots[_BEATS] += 1
        if slots[_STOP]:
            raise Abandoned

    def turn(self, episode: int) -> None:
        slots = self._slots
        slots[_EPISODE] = episode
        if slots[_STOP]:
            raise Abandoned

    def busy(self, episode: int = NO_EPISODE) -> None:
        self.stepping(episode)
        self._slots[_TIMED] = 0

    def clear(self) -> None:
        self._slots[_EPISODE], self._slots[_TIMED], self._slots[_STOP] = PREPARING, 0, 0

    def close(self) -> None:
        self._slots.release()
        self._memory.close()

    def ask_to_stop(self) -> None:
        self._slots[_STOP] = 1

    @property
    def episode(self) -> int:
        return self._slots[_EPISODE]

    @property
    def timed(self) -> bool:
        return bool(self._slots[_TIMED])

    @property
    def beats(self) -> tuple[int, int]:
        """Changes at each sign of life."""
        return self._slots[_BEATS], self._slots[_EPISODE]
