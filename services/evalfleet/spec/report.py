"""What comes back from running episodes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec import limits
from evalfleet.spec.bookmark import Bookmark
from evalfleet.spec.samples import Columns, joined, widened

# Causes are kept for the first failures only, so that a result stays small when everything fails.
MOST_CAUSES = 100
LONGEST_CAUSE = 1000
FEW = 64  # episodes. Python goes through so many sooner than NumPy starts.
LONGEST_TRACEBACK = 3000  # bytes

# Each kind of failure, and how its causes begin. An exception in an environment is an "error".
KINDS: dict[str, tuple[str, ...]] = {
    "timeout": ("timed out", "the episode had not ended"),
    "memory": ("the worker outgrew",),
    "hang": ("the worker hung", "the worker was stopped"),
    "crash": ("the worker",),
    "lost": ("evaluators were lost",),
    "not_finite": ("the policy's output", "the reward", "a reward"),
    "error": (),
}

NOT_A_NUMBER = (
    "the policy's output is NaN: an observation was not finite, or the network overflowed"
)
ENDLESS = (
    f"the episode had not ended after {limits.ENDLESS_STEPS:,} steps, and the environment has no "
    "time limit: set max_steps"
)

TRACEBACK = "\nTraceback (most recent call last):\n"

# A terminal would obey these, not show them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass
class Outcomes:
    """Consecutive episodes' results. A failed episode has a NaN return, and no steps.

    Attributes:
        columns: Further numbers by name, with a row an episode.
        transitions: Arrays with a row a step, for runs of episodes, by the first of each run.
        bookmarks: Where stints left off, by episode.
        notes: Texts that recorders leave about these episodes as a whole.
    """

    returns: NDArray[np.float64]
    lengths: NDArray[np.int32]
    truncated: NDArray[np.bool_]
    causes: dict[int, str] = field(default_factory=dict)
    columns: Columns = field(default_factory=dict)
    transitions: dict[int, Columns] = field(default_factory=dict)
    bookmarks: dict[int, Bookmark] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)

    @classmethod
    def blank(cls, count: int) -> Outcomes:
        return cls(np.full(count, np.nan), np.zeros(count, np.int32), np.zeros(count, np.bool_))

    @classmethod
    def joined(cls, parts: Iterable[tuple[int, Outcomes]], count: int) -> Outcomes:
        """So many episodes, from parts that each come with the index of their first."""
        whole = None
        for start, part in parts:
            if len(part) == count:
                return part
            (whole := cls.blank(count) if whole is None else whole).place(start, part)
        return cls.blank(count) if whole is None else whole

    def __len__(self) -> int:
        return len(self.returns)

    @property
    def steps(self) -> int:
        if len(self.lengths) <= FEW:
            return int(sum(self.lengths.tolist()))
        return int(np.add.reduce(self.lengths, dtype=np.int64))

    @property
    def failed(self) -> int:
        if len(self.returns) <= FEW:
            return sum(map(math.isnan, self.returns.tolist()))
        return int(np.count_nonzero(np.isnan(self.returns)))

    @property
    def count_sum_least_most(self) -> tuple[float, ...]:
        """Of the returns, or nothing if no episode has one."""
        if len(self.returns) <= FEW:
            few = [value for value in self.returns.tolist() if not math.isnan(value)]
            return (len(few), sum(few), min(few), max(few)) if few else ()
        if not len(known := self.returns[~np.isnan(self.returns)]):
            return ()
        with np.errstate(over="ignore", invalid="ignore"):
            return len(known), float(known.sum()), float(known.min()), float(known.max())

    @property
    def first_cause(self) -> str:
        """Without its traceback, or empty if no episode failed."""
        return self.causes[min(self.causes)].partition(TRACEBACK)[0] if self.causes else ""

    @property
    def nbytes(self) -> int:
        if not (self.columns or self.transitions or self.bookmarks):
            return self.returns.nbytes + self.lengths.nbytes + self.truncated.nbytes
        parts: list[Any] = [self.returns, self.lengths, self.truncated, *self.columns.values()]
        parts += [array for run in self.transitions.values() for array in run.values()]
        return sum(part.nbytes for part in [*parts, *self.bookmarks.values()])

    def all_transitions(self) -> Columns:
        return joined([self.transitions[first] for first in sorted(self.transitions)])

    def fail(self, episode: int, cause: str) -> None:
        self.returns[episode], self.lengths[episode], self.truncated[episode] = np.nan, 0, False
        self.causes[episode] = shortened(cause)
        if len(self.causes) > MOST_CAUSES:
            del self.causes[max(self.causes)]

    def first(self, count: int) -> Outcomes:
        """The later episodes must have no transitions."""
        if count == len(self):
            return self
        return Outcomes(
            self.returns[:count],
            self.lengths[:count],
            self.truncated[:count],
            {episode: cause for episode, cause in self.causes.items() if episode < count},
            {name: values[:count] for name, values in self.columns.items()},
            self.transitions,
            {episode: mark for episode, mark in self.bookmarks.items() if episode < count},
            self.notes,
        )

    def place(self, start: int, part: Outcomes, step: int = 1) -> None:
        where = slice(start, start + step * len(part), step)
        self.returns[where] = part.returns
        self.lengths[where] = part.lengths
        self.truncated[where] = part.truncated
        for name, values in part.columns.items():
            if name not in self.columns:
                self.columns[name] = np.full(len(self), np.nan)
            shape = max(self.columns[name].shape[1:], values.shape[1:])
            self.columns[name] = widened(self.columns[name], shape)
            self.columns[name][where] = widened(values, shape)
        self.notes |= part.notes
        self.transitions.update((start + first, run) for first, run in part.transitions.items())
        self.bookmarks.update((start + step * k, mark) for k, mark in part.bookmarks.items())
        for episode, cause in part.causes.items():
            self.fail(start + step * episode, cause)


@dataclass
class Report:
    """A task's outcomes, and what the worker learnt about the job while running it.

    If the task overran its time, the outcomes are only those of its first episodes.
    `seconds` is the time in its episodes, and `worker_seconds` all that it took of a worker.
    """

    outcomes: Outcomes
    engine: str = ""
    num_params: int = 0
    seconds: float = 0.0
    warning: str = ""
    device: str = "cpu"
    fallback: str = ""
    spaces_json: str = ""
    software: str = ""
    batch: int = 1  # So many episodes of one candidate are much faster side by side.
    worker_seconds: float = 0.0


@dataclass
class Rejection:
    """The job cannot run on this `software`. If that is empty, it cannot run at all."""

    reason: str
    software: str = ""


def kind_of(cause: str) -> str:
    """One of `KINDS`: a cause as a metric's label."""
    return next((kind for kind, start in KINDS.items() if cause.startswith(start)), "error")


def timed_out(seconds: float) -> str:
    return f"timed out: the episode ran for more than episode_timeout={seconds:g} s"


def ended_early(step: int) -> str:
    return (
        f"resume: the episode ended at step {step} of its bookmark. It comes from other settings, "
        "or the environment does not repeat itself"
    )


def shortened(text: str) -> str:
    """Bounded, and free of control characters and of the lone surrogates that protobuf refuses."""
    if len(text) <= LONGEST_CAUSE and text.isprintable():
        return text
    text = _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
    text = text.encode(errors="backslashreplace").decode()
    head, heading, frames = text.partition(TRACEBACK)
    head = head if len(head) <= LONGEST_CAUSE else head[: LONGEST_CAUSE - 3] + "..."
    return head + heading + frames.encode()[:LONGEST_TRACEBACK].decode(errors="ignore")
