"""What a run measures."""

from dataclasses import dataclass, field
from statistics import median
from typing import Literal, NamedTuple

from benchmarks.workloads import WORKLOADS


@dataclass(frozen=True)
class Call:
    """One timed `evaluate`. `mean_return` shows whether contestants did the same work."""

    seconds: float
    steps: int
    mean_return: float


class Spread(NamedTuple):
    median: float
    low: float
    high: float


@dataclass
class Entry:
    """One contestant on one workload."""

    workload: str
    contestant: str
    status: Literal["measured", "skipped", "failed"] = "measured"
    note: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    startup_seconds: float = 0.0
    first_call_seconds: float = 0.0
    rounds: list[list[Call]] = field(default_factory=list)

    @property
    def unit(self) -> str:
        return WORKLOADS[self.workload].unit if self.workload in WORKLOADS else "steps/s"

    def spread(self) -> Spread:
        """Summarise the rounds, each taken as the median of its calls, in the workload's unit."""
        figures = [median(map(self._figure, calls)) for calls in self.rounds]
        return Spread(median(figures), min(figures), max(figures))

    def job_seconds(self) -> float:
        return median(call.seconds for calls in self.rounds for call in calls)

    def mean_return(self) -> float:
        """Of the first timed job, which every contestant runs."""
        return self.rounds[0][0].mean_return

    def times_as_fast_as(self, other: "Entry") -> float:
        ratio = self.spread().median / other.spread().median
        return 1 / ratio if self.unit == "ms" else ratio

    def _figure(self, call: Call) -> float:
        return 1000 * call.seconds if self.unit == "ms" else call.steps / call.seconds
