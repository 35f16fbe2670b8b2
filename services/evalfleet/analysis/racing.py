"""Finds the best of a population, and drops each candidate once it has clearly lost."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add, attrgetter
from statistics import NormalDist
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec.report import MOST_CAUSES
from evalfleet.spec.result import COLUMN_FIELDS, Result
from evalfleet.spec.samples import widened

Indices = NDArray[np.intp]
Seeds = NDArray[np.int64]
Request = TypeVar("Request")

# With fewer, one unlucky seed would drop a good candidate.
FIRST_EPISODES = 4
GROWTH = 1.5
# A candidate's own variance is rough at first, so the population's counts as this many episodes.
POOLED_EPISODES = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Race(Result):
    """A result in which a candidate has had only its first `episodes`.

    Its fitness is their mean, so it compares only with that of a candidate with as many. The
    episodes that it never ran have a NaN return and a length of 0.

    Attributes:
        best: The winners' indices, the best first. Each has had every episode, unless it failed.
        episodes: `(candidates,)`, how many each had.
    """

    best: Indices
    episodes: NDArray[np.int64] = field(repr=False)


def race(
    run: Callable[[Indices, Seeds], Generator[Request, Result, Result]],
    candidates: int,
    seeds: Seeds,
    best: int,
    confidence: float,
    failure_fitness: float,
) -> Generator[Request, Result, Race]:
    """`run` scores some candidates on some seeds. What it is asked depends only on the returns.

    What `run` yields is passed on, so the caller chooses how to wait for each round.
    """
    returns = np.full((candidates, len(seeds)), np.nan)
    episodes, ok = np.zeros(candidates, np.int64), np.ones(candidates, np.bool_)
    rounds: list[tuple[Indices, int, Result]] = []

    def advance(running: Indices, until: int) -> Generator[Request, Result, None]:
        had = int(episodes[running[0]])
        result = yield from run(running, seeds[had:until])
        rounds.append((running, had, result))
        returns[running, had:until], ok[running] = result.returns, result.ok
        episodes[running] = until

    running = np.arange(candidates)
    for end in _round_ends(len(seeds)):
        until = end if len(running) > best else len(seeds)
        yield from advance(running, until)
        running = running[ok[running]]
        if until == len(seeds) or not len(running):
            break
        running = running[_may_win(returns[running, :until], len(seeds), best, confidence)]
    while True:
        sums = np.cumsum(returns, axis=1)[np.arange(candidates), episodes - 1]
        fitness = np.where(ok, sums / episodes, failure_fitness)
        winners = np.lexsort((-fitness, -episodes, ~ok))[:best]
        # One that was dropped has a place again if leaders have failed since.
        recalled = winners[ok[winners] & (episodes[winners] < len(seeds))]
        if not len(recalled):
            break
        yield from advance(recalled[episodes[recalled] == episodes[recalled[0]]], len(seeds))
    return Race(
        fitness=fitness,
        ok=ok,
        returns=returns,
        seeds=np.tile(seeds, (candidates, 1)),
        best=winners,
        episodes=episodes,
        **_gathered(rounds, returns.shape),
    )


def _round_ends(episodes: int) -> Iterator[int]:
    end = FIRST_EPISODES
    while end < episodes:
        yield end
        end = math.ceil(end * GROWTH)
    yield episodes


def _may_win(
    returns: NDArray[np.float64], episodes: int, best: int, confidence: float
) -> NDArray[np.bool_]:
    """Whose mean over all `episodes` might yet reach the mean that now holds the last place."""
    count, had = returns.shape
    if count <= best:
        return np.ones(count, np.bool_)
    means = returns.mean(axis=1)
    # A seed that is hard for everyone says nothing of any candidate.
    luck = returns - means[:, None]
    squares = ((luck - luck.mean(axis=0)) ** 2).sum(axis=1)
    pooled = squares.sum() / ((count - 1) * (had - 1))
    variances = (squares + POOLED_EPISODES * pooled) / (had - 1 + POOLED_EPISODES)
    margins = NormalDist().inv_cdf(confidence) * np.sqrt(variances * (1 / had - 1 / episodes))
    return np.asarray(means + margins >= np.sort(means)[-best])


def _gathered(rounds: list[tuple[Indices, int, Result]], shape: tuple[int, ...]) -> dict[str, Any]:
    """The other fields of a result, from the rounds' own."""
    first = rounds[0][2]

    def table(pick: Callable[[Result], Any], blank: Any) -> NDArray[Any]:
        parts = [(running, had, pick(result)) for running, had, result in rounds]
        row = max(part.shape[2:] for *_, part in parts if part is not None)
        whole = np.full((*shape, *row), blank)
        for running, had, part in parts:
            if part is not None:
                whole[running, had : had + part.shape[1]] = widened(part, row, axes=2)
        return whole

    def tables(name: str) -> dict[str, NDArray[Any]]:
        return {
            key: table(lambda result: getattr(result, name).get(key), np.nan)  # noqa: B023
            for key in getattr(first, name)
        }

    failures = [
        replace(failure, candidate=int(running[failure.candidate]), episode=had + failure.episode)
        for running, had, result in rounds
        for failure in result.failures
    ]
    failures.sort(key=lambda failure: (failure.candidate, failure.episode))
    return {
        "lengths": table(lambda result: result.lengths, 0),
        "truncated": table(lambda result: result.truncated, False),
        "engine": first.engine,
        "device": first.device,
        "fallback": first.fallback,
        "warnings": _common_warnings([result for *_, result in rounds]),
        "weights_digest": first.weights_digest,
        "failures": tuple(failures[:MOST_CAUSES]),
        "info": tables("info"),
        "agent_returns": tables("agent_returns"),
        "moments": first.moments and reduce(add, (result.moments for *_, result in rounds)),
        **{
            name: table(attrgetter(name), np.nan)
            for name in ("final_observations", *COLUMN_FIELDS)
            if getattr(first, name) is not None
        },
    }


def _common_warnings(rounds: list[Result]) -> tuple[str, ...]:
    """Those whose first sentence holds for every round, such as that a name of `info` is absent."""
    by_opening = [{text.partition(". ")[0]: text for text in one.warnings} for one in rounds]
    last = by_opening[-1]
    return tuple(last[opening] for opening in last if all(opening in one for one in by_opening))
