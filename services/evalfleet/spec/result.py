"""A finished job's numbers."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec.bookmark import Bookmark
from evalfleet.spec.errors import EvalfleetError
from evalfleet.spec.frame import as_frame
from evalfleet.spec.job import seeds_of
from evalfleet.spec.moments import Moments
from evalfleet.spec.options import JobSpec
from evalfleet.spec.report import Outcomes, shortened
from evalfleet.spec.samples import AGENT, FINAL, INFO, SUMS, Columns, Samples, trimmed, with_prefix
from evalfleet.spec.status import JobStatus


@dataclass(frozen=True)
class Failure:
    """Why one episode failed."""

    candidate: int
    episode: int
    seed: int
    cause: str

    def __str__(self) -> str:
        return f"candidate {self.candidate}, seed {self.seed}: {self.cause}"


# Marks a field that is simply the column of its name, as `(candidates, episodes, ...)`.
_COLUMN = {"column": True}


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
        software: What decided the numbers besides the job: an id, a colon, and the versions of
            evalfleet, the libraries, the `env_modules` and the processor that the id stands for.
        fallback: None, or why a faster way to run the job did not apply.
        warnings: What may make these numbers other than you expect. Each is also raised as a
            `RuntimeWarning`.
        weights_digest: The name of the weights that were scored.
        model: The version that was scored, as `"name@3"`, if the job named one.
        failures: The first 100 failed episodes, in order.
        info: `(candidates, episodes)` for each name in the job's `info`, with a further axis for a
            vector. NaN where an episode never gave it.
        agent_returns: `(candidates, episodes)` for each agent of a team. `returns` is their sum.
        samples: The transitions, if the job collected them.
        moments: Of the observations that the policy acted on, if the job asked.
        final_observations: `(candidates, episodes, inputs)`, if the job asked. NaN for a failed
            episode.
        squared_actions: `(candidates, episodes)`, the sum of the squares of every number of every
            action, if the job asked.
        behaviour: `(candidates, episodes, length, values)`, if the job asked. The entries after an
            episode's end are NaN.
        bookmarks: Where each candidate's stint left off, if the job had `resume`.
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
    model: str = ""
    software: str = field(default="", repr=False)
    fallback: str | None = None
    warnings: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()
    info: Columns = field(default_factory=dict, repr=False)
    agent_returns: Columns = field(default_factory=dict, repr=False)
    samples: Samples | None = field(default=None, repr=False)
    moments: Moments | None = field(default=None, repr=False)
    final_observations: NDArray[np.float64] | None = field(default=None, repr=False)
    squared_actions: NDArray[np.float64] | None = field(default=None, repr=False, metadata=_COLUMN)
    behaviour: NDArray[np.float64] | None = field(default=None, repr=False, metadata=_COLUMN)
    bookmarks: tuple[Bookmark, ...] = field(default=(), repr=False)

    def to_frame(self) -> Any:
        """A `pandas.DataFrame` with a row for each episode. It needs the `pandas` extra.

        The columns are `candidate`, `episode`, `seed`, `return`, `length`, `truncated` and `ok`,
        and then what the job recorded, such as `info.NAME`, `agent.NAME` and `squared_actions`.
        A vector has a column for each number, as `info.NAME.0`.
        """
        candidate, episode = map(np.asarray, np.indices(self.returns.shape))
        return as_frame(
            {
                "candidate": candidate,
                "episode": episode,
                "seed": self.seeds,
                "return": self.returns,
                "length": self.lengths,
                "truncated": self.truncated,
                "ok": ~np.isnan(self.returns),
                **{f"info.{name}": values for name, values in self.info.items()},
                **{f"agent.{name}": values for name, values in self.agent_returns.items()},
                **{name: getattr(self, name) for name in ("final_observations", *COLUMN_FIELDS)},
            }
        )


COLUMN_FIELDS = tuple(one.name for one in fields(Result) if one.metadata == _COLUMN)


class EvaluationError(EvalfleetError):
    """Some episodes failed. `result` holds all the others, and `result.failures` the causes."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[type[EvaluationError], tuple[str, Result]]:
        return type(self), (str(self), self.result)


def assemble(spec: JobSpec, outcomes: Outcomes, status: JobStatus) -> Result:
    """`outcomes` are all of the job's episodes or, if it is open-ended, its first with no gap."""
    each = _episodes_that_count(spec, outcomes) if spec.open_ended else spec.episodes_each
    count = status.candidates * each

    def table(values: NDArray[Any]) -> NDArray[Any]:
        return values[:count].reshape(status.candidates, each, *values.shape[1:]).copy()

    returns, lengths = table(outcomes.returns), table(outcomes.lengths).astype(np.int64)
    seeds = seeds_of(spec, range(count))
    # A running sum adds in episode order; `sum` would choose an order of its own.
    fitness = np.add.accumulate(returns, axis=1)[:, -1] / each if each else np.full(1, np.nan)
    failed = np.isnan(returns)
    ok = np.asarray(~np.logical_or.reduce(failed, axis=1))
    if spec.failure_fitness is not None:
        fitness[~ok] = spec.failure_fitness
    columns = {name: table(values) for name, values in outcomes.columns.items() if name != SUMS}
    blank_info = {wanted.key: np.full(returns.shape, np.nan) for wanted in spec.info}
    info = blank_info | {key: trimmed(one, 2) for key, one in with_prefix(columns, INFO).items()}
    samples = moments = final = None
    if outcomes.transitions and (steps := outcomes.all_transitions()):
        # Past a failed episode that ended the job, there may be steps of others.
        kept = spec.steps if spec.steps and ok.all() else lengths.sum()
        rows = {name: values[:kept] for name, values in steps.items()}
        samples = Samples.of(rows, returns[0], lengths[0])
    # If every episode failed, no worker has said how many inputs there are.
    if spec.moments:
        sums = outcomes.columns.get(SUMS, np.empty((count, 2, 0)))[:count]
        sums = (sums if ok.all() else sums[~failed.ravel()]).sum(axis=0)
        moments = Moments.of_sums(int(lengths.sum()), sums)
    if spec.final_observations:
        final = columns.get(FINAL, np.empty((*returns.shape, 0)))
        final[failed] = np.nan
    return Result(
        fitness=fitness,
        ok=ok,
        returns=returns,
        lengths=lengths,
        truncated=table(outcomes.truncated),
        seeds=table(seeds),
        engine=status.engine,
        device=status.device,
        software=status.software,
        fallback=status.fallback or None,
        warnings=tuple(filter(None, [status.warning, *_absent_info(spec, outcomes)])),
        weights_digest=status.weights_digest,
        model=status.model,
        failures=tuple(
            Failure(index // each, index % each, int(seeds[index]), cause)
            for index, cause in sorted(outcomes.causes.items())
            if index < count
        ),
        info=info,
        agent_returns=with_prefix(columns, AGENT),
        samples=samples,
        moments=moments,
        final_observations=final,
        bookmarks=tuple(outcomes.bookmarks.get(i, Bookmark()) for i in range(len(spec.resume))),
        **{
            name: columns.get(name, np.full(returns.shape, np.nan))
            for name in COLUMN_FIELDS
            if getattr(spec, name)
        },
    )


def _absent_info(spec: JobSpec, outcomes: Outcomes) -> list[str]:
    """A warning for each name that the job asks for and no episode gave."""
    if not spec.info:
        return []
    seen = sorted(note.removeprefix(INFO) for note in outcomes.notes if note.startswith(INFO))
    absent = {
        wanted.name: None
        for wanted in spec.info
        if wanted.name not in seen and np.isnan(outcomes.columns.get(INFO + wanted.key, 0.0)).all()
    }
    names = f"these names: {', '.join(map(repr, seen))}" if seen else "no names"
    return [shortened(f"info: no episode gave {one!r}. {spec.env} gave {names}") for one in absent]


def _episodes_that_count(spec: JobSpec, outcomes: Outcomes) -> int:
    """Up to the one that spends the budget, or the first that failed.

    The last is whole and counts, or long episodes would be dropped more often than short ones.
    Only samples stop at the budget exactly, and an episode that they cut has no score.
    """
    spent = np.cumsum(outcomes.lengths, dtype=np.int64)
    ends = np.isnan(outcomes.returns) | (spent >= (spec.steps or np.inf))
    last = int(ends.argmax()) if ends.any() else len(ends) - 1
    return last if spec.collect and spent[last] > (spec.steps or np.inf) else last + 1


def raise_if_unscored(result: Result, ran: NDArray[np.bool_] | None = None) -> None:
    """Raise EvaluationError unless every candidate has a fitness. All episodes ran, by default."""
    if np.count_nonzero(result.ok) == len(result.ok):
        return
    if not np.count_nonzero(np.isnan(result.fitness) & ~result.ok):
        return
    returns = result.returns if ran is None else result.returns[ran]
    failed = int(np.isnan(returns).sum())
    shown = result.failures[:5]
    lines = [f"{failed} of {returns.size} episodes failed:", *(f"  {f}" for f in shown)]
    if failed > len(shown):
        lines.append(f"  and {failed - len(shown)} more")
    lines.append("The other scores are in this error's .result; failure_fitness=x avoids it.")
    raise EvaluationError("\n".join(lines), result)
