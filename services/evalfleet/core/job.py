"""An accepted job, and the slices of it that workers run.

A job's episodes are numbered candidate by candidate: episode `e` of candidate `c` has the index
`c * episodes + e`. A task is a `range` of those indices.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evalfleet.core import checks, limits
from evalfleet.core.errors import InvalidJobError
from evalfleet.core.seeds import episode_seeds
from evalfleet.core.spec import JobSpec, Setup
from evalfleet.core.weights import Matrix, WeightsRef


@dataclass(frozen=True)
class Batch:
    """Episodes, ready to run: episode `i` plays `weights[rows[i]]` from `seeds[i]`."""

    setup: Setup
    weights: Matrix
    rows: NDArray[np.int64]
    seeds: NDArray[np.int64]
    candidates: int  # in the whole job, for errors

    def __len__(self) -> int:
        return len(self.seeds)

    def part(self, episodes: range) -> Batch:
        if len(episodes) == len(self):
            return self
        rows = self.rows[episodes.start : episodes.stop]
        first, last = (rows[0], rows[-1]) if episodes else (0, 0)
        return replace(
            self,
            weights=self.weights[first : last + 1],
            rows=rows - first,
            seeds=self.seeds[episodes.start : episodes.stop],
        )


@dataclass(frozen=True)
class AcceptedJob:
    id: str
    spec: JobSpec
    weights: WeightsRef
    model: str = ""  # the version that the policy and the weights are, as "name@3"

    def __post_init__(self) -> None:
        if self.spec.supersede and not self.model:
            raise InvalidJobError("supersede: expected a job on a published version, got weights")
        check_size(self.spec, self.weights.candidates)

    @property
    def total(self) -> int:
        return self.weights.candidates * self.spec.episodes_each

    @cached_property
    def digest(self) -> str:
        return self.spec.policy.digest_with(self.weights.digest)

    @cached_property
    def likeness(self) -> int:
        """Shared by jobs whose episodes should cost about the same."""
        return hash((self.spec.pool, self.spec.setup))

    def candidates_of(self, task: range) -> range:
        each = self.spec.episodes_each
        return range(task.start // each, -(-task.stop // each))

    def seeds_of(self, task: range) -> NDArray[np.int64]:
        indices = np.arange(task.start, task.stop, dtype=np.int64)
        if not self.spec.independent_seeds:
            indices %= self.spec.episodes_each
        if self.spec.seeds:
            return self._listed_seeds[indices]
        return episode_seeds(self.spec.seed or 0, indices)

    def batch(self, task: range, weights: Matrix) -> Batch:
        """The task's episodes, given the rows of `candidates_of(task)`."""
        candidates = np.arange(task.start, task.stop, dtype=np.int64) // self.spec.episodes_each
        rows = candidates - self.candidates_of(task).start
        return Batch(self.spec.setup, weights, rows, self.seeds_of(task), self.weights.candidates)

    @cached_property
    def _listed_seeds(self) -> NDArray[np.int64]:
        return np.array(self.spec.seeds, dtype=np.int64)


def check_stoppable(job: AcceptedJob) -> None:
    if not job.spec.open_ended:
        raise InvalidJobError(
            f"stop: expected a job with steps or until_stopped, got one of {job.total} episodes. "
            "It can be cancelled"
        )


def check_size(spec: JobSpec, candidates: int) -> None:
    if candidates > 1 and (spec.open_ended or spec.collect):
        raise checks.invalid("weights", "one row, with steps, until_stopped or collect", candidates)
    if (total := candidates * spec.episodes_each) > limits.EPISODES:
        raise checks.invalid("episodes", f"at most {limits.EPISODES:,} over all candidates", total)
