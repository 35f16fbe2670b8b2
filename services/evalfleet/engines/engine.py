"""What every engine offers, and what it is handed."""

from typing import Protocol

from evalfleet.spec import limits
from evalfleet.spec.job import Batch
from evalfleet.spec.report import Outcomes

NOT_A_NUMBER = (
    "the policy's output is NaN: an observation was not finite, or the network overflowed"
)
ENDLESS = (
    f"the episode had not ended after {limits.ENDLESS_STEPS:,} steps, and the environment has no "
    "time limit: set max_steps"
)

# Where a worker can be when it is not in an episode, whose index is never negative.
NO_EPISODE = -1
PREPARING = -2


class Pulse(Protocol):
    """An engine's sign of life. Each call raises when the batch is no longer wanted."""

    def stepping(self, episode: int) -> None:
        """Code is about to run for this episode of the batch, on its clock."""

    def turn(self, episode: int) -> None:
        """A cheaper `stepping`, for after that or `turn` has named a different episode."""

    def busy(self, episode: int = NO_EPISODE) -> None:
        """Other work is about to be done, for this episode or for none in particular."""


class Engine(Protocol):
    name: str
    device: str

    def run(self, batch: Batch, pulse: Pulse) -> Outcomes:
        """Run each episode once. One that fails is marked, and the rest go on."""


class StandsAside(Exception):
    """A fast engine will not run this job. The message says why."""


def describe(error: BaseException) -> str:
    """The error, and the line that raised it."""
    text, frame = f"{type(error).__name__}: {error}", error.__traceback__
    if frame is None:
        return text
    while frame.tb_next:
        frame = frame.tb_next
    code = frame.tb_frame.f_code
    return f"{text[:800]} (in {code.co_name}, {code.co_filename}:{frame.tb_lineno})"
