"""An accepted job, and the slices of it that workers run.

A job's episodes are numbered candidate by candidate: episode `e` of candidate `c` has the index
`c * episodes + e`. A task is a `range` of those indices.
"""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec import checks, limits
from evalfleet.spec.bookmark import Bookmark
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.lineage import Lineage
from evalfleet.spec.options import JobSpec, Setup
from evalfleet.spec.seeds import episode_seeds
from evalfleet.spec.tenants import DEFAULT_TENANT, split_owner, tenant_of
from evalfleet.spec.weights import FLOAT, Matrix, WeightsRef


@dataclass(frozen=True)
class Batch:
    """Episodes, ready to run: episode `i` plays `weights[rows[i]]` from `seeds[i]`.

    With `lineages`, `weights` are only their origin until a worker has rebuilt the rows.
    """

    setup: Setup
    weights: Matrix
    rows: NDArray[np.int64]
    seeds: NDArray[np.int64]
    candidates: int  # in the whole job, for errors
    lineages: tuple[Lineage, ...] = ()
    resume: tuple[Bookmark, ...] = ()  # one a row, or none
    variants: NDArray[np.int64] | None = None  # each episode's place in the setup's sweep
    reloads: int = 0  # of the user's modules, so far. A worker that began before one is stale.
    time_limit: float = math.inf  # After so many seconds, a worker begins no further episode.
    tenant: str = DEFAULT_TENANT

    def __len__(self) -> int:
        return len(self.seeds)

    def part(self, episodes: range) -> Batch:
        if len(episodes) == len(self):
            return self
        where = slice(episodes.start, episodes.stop, episodes.step)
        rows = self.rows[where]
        kept = slice(rows[0], rows[-1] + 1) if episodes else slice(0, 1)
        return replace(
            self,
            weights=self.weights if self.lineages else self.weights[kept],
            lineages=tuple(lineage.select(kept) for lineage in self.lineages),
            resume=self.resume[kept],
            rows=rows - kept.start,
            seeds=self.seeds[where],
            time_limit=math.inf,
            variants=None if self.variants is None else self.variants[where],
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
        origin = self.weights.candidates, self.weights.num_params
        if self.spec.lineages and (self.model or (origin[0] and origin != (1, self.num_params))):
            expected = f"none, or the lineages' origin of shape (1, {self.num_params})"
            raise checks.invalid("weights", expected, self.model or origin)
        check_size(self.spec, self.candidates)

    @cached_property
    def tenant(self) -> str:
        return tenant_of(self.id)

    @property
    def weights_tenant(self) -> str:
        """Whose weights it scores: another's, if it is on a shared model."""
        return (self.model and split_owner(self.model)[0]) or self.tenant

    @property
    def candidates(self) -> int:
        return len(self.spec.lineages[0]) if self.spec.lineages else self.weights.candidates

    @property
    def num_params(self) -> int:
        """0 for a dry run."""
        return sum(one.num_params for one in self.spec.lineages) or self.weights.num_params

    @property
    def row_bytes(self) -> int:
        return self.num_params * FLOAT.itemsize

    @property
    def total(self) -> int:
        return self.candidates * self.spec.episodes_each

    @cached_property
    def digest(self) -> str:
        digest = self.weights.digest
        if self.spec.lineages:
            packed = b"".join(lineage.packed() for lineage in self.spec.lineages)
            digest = hashlib.sha256(digest.encode() + packed).hexdigest()
        return self.spec.policy.digest_with(digest)

    @cached_property
    def cost_key(self) -> int:
        """Shared by jobs whose episodes should cost about the same."""
        return self.spec.derived(_cost_key)

    def rows_of(self, task: range) -> range:
        """The rows of the stored weights that a task needs."""
        return range(self.weights.candidates) if self.spec.lineages else self._candidates_of(task)

    def batch(self, task: range, weights: Matrix, time_limit: float = math.inf) -> Batch:
        """The task's episodes, given `rows_of(task)`."""
        spec, own = self.spec, self._candidates_of(task)
        rows = np.arange(task.start, task.stop, dtype=np.int64) // spec.episodes_each - own.start
        lineages = tuple(lineage.select(slice(own.start, own.stop)) for lineage in spec.lineages)
        seeds, resume = seeds_of(spec, task), spec.resume[own.start : own.stop]
        variants = None
        if spec.sweep:
            candidates, episodes = np.divmod(np.arange(task.start, task.stop), spec.episodes_each)
            variants = episodes if spec.sweep.per == "episode" else candidates
        parts = spec.setup, weights, rows, seeds, self.candidates, lineages, resume, variants
        # A stint's episodes are all begun at once, and their fixed length holds no surprise.
        return Batch(*parts, time_limit=math.inf if spec.stint else time_limit, tenant=self.tenant)

    def _candidates_of(self, task: range) -> range:
        each = self.spec.episodes_each
        return range(task.start // each, -(-task.stop // each))


def seeds_of(spec: JobSpec, task: range) -> NDArray[np.int64]:
    """The seeds of a task's episodes."""
    each, count = spec.episodes_each, len(task)
    if spec.independent_seeds:
        return episode_seeds(spec.seed or 0, np.arange(task.start, task.stop, dtype=np.int64))
    first = task.start % each
    if first + count <= each:
        return _stretch(spec, first, first + count)
    if count < each:
        head = _stretch(spec, first, each)
        return np.concatenate([head, _stretch(spec, 0, count - len(head))])
    rounds = np.tile(_stretch(spec, 0, each), -(-(first + count) // each))
    return rounds[first : first + count]


def _stretch(spec: JobSpec, start: int, stop: int) -> NDArray[np.int64]:
    if spec.seeds:
        return np.array(spec.seeds[start:stop], np.int64)
    return episode_seeds(spec.seed or 0, np.arange(start, stop, dtype=np.int64))


def _cost_key(spec: JobSpec) -> int:
    return hash((spec.pool, spec.setup.structure))


def check_stoppable(job: AcceptedJob) -> None:
    if not job.spec.open_ended:
        raise InvalidJobError(
            f"stop: expected a job with steps or until_stopped, got one of {job.total} episodes. "
            "It can be cancelled"
        )


def check_size(spec: JobSpec, candidates: int) -> None:
    if candidates > 1 and (spec.open_ended or spec.collect):
        raise checks.invalid("weights", "one row, with steps, until_stopped or collect", candidates)
    if spec.resume and len(spec.resume) != candidates:
        expected = f"{candidates} bookmarks, one for each candidate"
        raise checks.invalid("resume", expected, len(spec.resume))
    if spec.sweep and spec.sweep.per == "candidate" and candidates not in (0, len(spec.sweep)):
        expected = f"{candidates} dicts, one for each candidate"
        raise checks.invalid("env_kwargs", expected, len(spec.sweep))
    if spec.spaces_only and candidates:
        raise InvalidJobError("spaces_only: expected it in a dry run, got a job with weights")
    if (total := candidates * spec.episodes_each) > limits.EPISODES:
        raise checks.invalid("episodes", f"at most {limits.EPISODES:,} over all candidates", total)
