"""How running episodes show their worker that they are alive."""

from typing import Protocol

# Where a worker can be when it is not in an episode, whose index is never negative.
NO_EPISODE = -1
PREPARING = -2


class Heartbeat(Protocol):
    """Each call raises when the batch is no longer wanted."""

    def stepping(self, episode: int) -> None:
        """Code is about to run for this episode of the batch, on its clock."""

    def turn(self, episode: int) -> None:
        """A cheaper `stepping`, for after that or `turn` has named a different episode."""

    def busy(self, episode: int = NO_EPISODE) -> None:
        """Other work is about to be done, for this episode or for none in particular."""
