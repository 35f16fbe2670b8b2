"""A finished job's numbers."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from evalfleet.core.errors import EvaluationError
from evalfleet.core.job import AcceptedJob
from evalfleet.core.report import Outcomes
from evalfleet.core.status import JobStatus


@dataclass(frozen=True)
class Failure:
    """Why one episode failed."""

    candidate: int
    episode: int
    seed: int
    cause: str

    def __str__(self) -> str:
        return f"candidate {self.candidate}, seed {self.seed}: {self.cause}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """Scores in the order that the weights were given.

    Attributes:
        fitness: `(candidates,)`, the mean return. Where `ok` is false it is the job's
            `failure_fitness`, or NaN if it has none.
        ok: `(candidates,)`, whether all of the candidate's episodes ran.
        returns: `(candidates, episodes)`, NaN for a failed episode.
        lengths: `(candidates, episodes)`, in steps; 0 for a failed episode.
        truncated: `(candidates, episodes)`, Gymnasium's flag on the last step.
        seeds: `(candidates, episodes)`, what `env.reset` was given.
        engine: The engine that ran every episode.
        device: The kind of device that it ran on, `"cpu"` or `"cuda"`.
        weights_digest: The name of the weights that were scored.
        failures: The first 100 failed episodes, in order.
    """

    fitness: NDArray[np.float64]
    ok: NDArray[np.bool_] = field(repr=False)
    returns: NDArray[np.float64] = field(repr=False)
    lengths: NDArray[np.int64] = field(repr=False)
    truncated: NDArray[np.bool_] = field(repr=False)
    seeds: NDArray[np.int64] = field(repr=False)
    engine: str
    device: str
    weights_digest: str
    failures: tuple[Failure, ...] = ()


def assemble(job: AcceptedJob, outcomes: Outcomes, status: JobStatus) -> Result:
    each = job.spec.episodes_each
    shape = job.weights.candidates, each
    returns = outcomes.returns.reshape(shape).copy()
    seeds = job.seeds_of(range(job.total))
    # A running sum adds in episode order; `sum` would choose an order of its own.
    fitness = np.cumsum(returns, axis=1)[:, -1] / each
    ok = np.asarray(~np.isnan(returns).any(axis=1))
    if job.spec.failure_fitness is not None:
        fitness[~ok] = job.spec.failure_fitness
    return Result(
        fitness=fitness,
        ok=ok,
        returns=returns,
        lengths=outcomes.lengths.astype(np.int64).reshape(shape),
        truncated=outcomes.truncated.reshape(shape).copy(),
        seeds=seeds.reshape(shape),
        engine=status.engine,
        device=status.device,
        weights_digest=job.weights.digest,
        failures=tuple(
            Failure(index // each, index % each, int(seeds[index]), cause)
            for index, cause in sorted(outcomes.causes.items())
        ),
    )


def raise_if_unscored(result: Result) -> None:
    """Raise EvaluationError unless every candidate has a fitness."""
    if not np.isnan(result.fitness).any():
        return
    failed = int(np.isnan(result.returns).sum())
    shown = result.failures[:5]
    lines = [f"{failed} of {result.returns.size} episodes failed:", *(f"  {f}" for f in shown)]
    if failed > len(shown):
        lines.append(f"  and {failed - len(shown)} more")
    lines.append("The other scores are in this error's .result; failure_fitness=x avoids it.")
    raise EvaluationError("\n".join(lines), result)
