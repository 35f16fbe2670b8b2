"""One module a contestant.

Each has a context manager, `start(workload)`, that yields an `Evaluate` and stops all it started.
The variants in `options`, `own` and `own_pool` are such context managers under other names.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from benchmarks.policies.layout import Array


class Score(NamedTuple):
    """Totals over a job. `steps` counts steps that belong to an episode, never padding.

    `seconds` is given where only a part of the call is to be timed.
    """

    steps: int
    reward: float
    seconds: float | None = None


# Takes weights, (candidates, parameters), and a seed.
Evaluate = Callable[[Array, int], Score]


def total(scores: Iterable[Score]) -> Score:
    steps, rewards, _ = zip(*scores, strict=True)
    return Score(sum(steps), sum(rewards))
