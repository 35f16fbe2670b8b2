"""A race, as a series of ordinary jobs."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from evalfleet.analysis import racing
from evalfleet.analysis.racing import Indices, Race, Seeds
from evalfleet.client import weights as given
from evalfleet.policies import Team
from evalfleet.spec import checks
from evalfleet.spec.errors import DeadlineExceededError, InvalidJobError
from evalfleet.spec.job import check_size
from evalfleet.spec.options import JobSpec, Options
from evalfleet.spec.policy import Policy
from evalfleet.spec.result import Result, raise_if_unscored
from evalfleet.spec.seeds import episode_seeds

if TYPE_CHECKING:
    from evalfleet.client.fleet import Fleet

_NOT_IN_A_RACE = ("independent_seeds", "steps", "until_stopped", "resume", "supersede")


def race(
    fleet: Fleet,
    env: str,
    policy: Policy,
    weights: Any,
    best: int,
    confidence: float,
    progress: bool | None,
    options: Options,
) -> Race:
    spec = JobSpec.from_options(env, policy, options)
    if unfit := [name for name in _NOT_IN_A_RACE if getattr(spec, name)]:
        raise InvalidJobError(f"{unfit[0]}: expected none in a race, which shares a list of seeds")
    if spec.episodes is None and spec.seeds is None:
        raise InvalidJobError("episodes: expected the most that a candidate may have, got none")
    parts = given.populations(policy, weights)
    whole = parts[0] if parts else given.matrix(policy, weights)
    count = len(whole)
    check_size(spec, count)
    give_up = time.monotonic() + (spec.deadline or math.inf)

    def run(running: Indices, seeds: Seeds) -> Result:
        if isinstance(policy, Team) and len(parts) > 1:
            members = zip(policy.members, parts, strict=True)
            rows: Any = {member.agent: part[running] for member, part in members}
        else:
            rows = whole[running]
        if (left := give_up - time.monotonic()) <= 0:
            raise DeadlineExceededError(f"the race passed its deadline of {spec.deadline:g} s")
        own = Options(seeds=seeds.tolist(), seed=None, episodes=None, failure_fitness=0)
        own["deadline"] = spec.deadline and left
        return fleet.evaluate(env, policy, rows, progress=progress, **(options | own))

    seeds = spec.seeds or episode_seeds(spec.seed or 0, np.arange(spec.episodes_each))
    result = racing.race(
        run,
        count,
        np.asarray(seeds, np.int64),
        checks.integer("best", best, 1, count),
        checks.number("confidence", confidence, 0.5, 0.999999),
        math.nan if spec.failure_fitness is None else spec.failure_fitness,
    )
    raise_if_unscored(result, np.arange(len(seeds)) < result.episodes[:, None])
    return result
