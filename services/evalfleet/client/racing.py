"""A race, as a series of ordinary jobs."""

import contextlib
import math
import time
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from evalfleet.analysis import racing
from evalfleet.analysis.racing import Indices, Race, Seeds
from evalfleet.client import weights as given
from evalfleet.client.job import warn
from evalfleet.client.request import Call
from evalfleet.policies import Team
from evalfleet.spec import checks
from evalfleet.spec.errors import DeadlineExceededError, InvalidJobError
from evalfleet.spec.job import check_size
from evalfleet.spec.options import Options
from evalfleet.spec.policy import Policy
from evalfleet.spec.result import Result, raise_if_unscored
from evalfleet.spec.seeds import episode_seeds

_NOT_IN_A_RACE = ("independent_seeds", "steps", "until_stopped", "resume", "supersede")
TRIES = 4


class _OtherSoftware(Exception):
    """A round ran on other software than those before it, so the race must begin again."""


def race(evaluate: Callable[[Call], Result], call: Call, best: int, confidence: float) -> Race:
    """`evaluate` runs each round."""
    steps = rounds(call, best, confidence)
    step = advance(steps, None)
    while not isinstance(step, Race):
        step = advance(steps, evaluate(step))
    return step


def advance(steps: Generator[Call, Any, Race], last: Result | None) -> Call | Race:
    """The next round's job, or the race's result."""
    try:
        return steps.send(last)
    except StopIteration as end:
        return cast(Race, end.value)


def rounds(call: Call, best: int, confidence: float) -> Generator[Call, Result, Race]:
    """Yields each round's job, and is sent its result."""
    spec, is_version = call.spec(), isinstance(call.policy, str)
    if spec.sweep:
        raise InvalidJobError("env_kwargs: expected one dict in a race, got a sweep")
    if unfit := [name for name in _NOT_IN_A_RACE if getattr(spec, name)]:
        raise InvalidJobError(f"{unfit[0]}: expected none in a race, which shares a list of seeds")
    if spec.episodes is None and spec.seeds is None:
        raise InvalidJobError("episodes: expected the most that a candidate may have, got none")
    # A version is one candidate, which has a single round. So `latest` cannot change meanwhile.
    count, rows_of = (1, lambda _: None) if is_version else _candidates(spec.policy, call.weights)
    model, software = "", set[str]()
    check_size(spec, count)
    give_up = time.monotonic() + (spec.deadline or math.inf)

    def run(running: Indices, seeds: Seeds) -> Generator[Call, Result, Result]:
        nonlocal model
        if (left := give_up - time.monotonic()) <= 0:
            raise DeadlineExceededError(f"the race passed its deadline of {spec.deadline:g} s")
        own = Options(seeds=seeds.tolist(), seed=None, episodes=None, failure_fitness=0)
        own["deadline"] = spec.deadline and left
        result = yield call._replace(weights=rows_of(running), options=call.options | own)
        model = result.model
        software.add(result.software)
        if len(software) > 1:
            raise _OtherSoftware
        return result

    seeds = spec.seeds or episode_seeds(spec.seed or 0, np.arange(spec.episodes_each))
    best = checks.integer("best", best, 1, count)
    confidence = checks.number("confidence", confidence, 0.5, 0.999999)
    worst = math.nan if spec.failure_fitness is None else spec.failure_fitness
    for _ in range(TRIES):
        software.clear()
        with contextlib.suppress(_OtherSoftware):
            result = yield from racing.race(
                run, count, np.asarray(seeds, np.int64), best, confidence, worst
            )
            break
    else:
        raise InvalidJobError(
            f"pool: the rounds of a race ran on different software, in each of {TRIES} tries. "
            "Give each kind of evaluator its own pool"
        )
    result = replace(result, model=model, software=software.pop())
    warn(result.warnings)
    raise_if_unscored(result, np.arange(len(seeds)) < result.episodes[:, None])
    return result


def _candidates(policy: Policy, weights: Any) -> tuple[int, Callable[[Indices], Any]]:
    """How many there are, and a function that gives the `weights` of some."""
    parts = given.populations(policy, weights)
    if isinstance(policy, Team) and len(parts) > 1:
        by_agent = dict(zip((member.agent for member in policy.members), parts, strict=True))
        return len(parts[0]), lambda some: {agent: part[some] for agent, part in by_agent.items()}
    whole = parts[0] if parts else given.matrix(policy, weights)
    return len(whole), lambda some: whole[some]
