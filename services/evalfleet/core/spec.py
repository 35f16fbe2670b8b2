"""What a job asks for, apart from its weights."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any, Literal, TypedDict, get_args

from evalfleet.core import checks, env_kwargs, limits
from evalfleet.core.atari import Atari
from evalfleet.core.errors import InvalidJobError
from evalfleet.core.policy import Policy

EngineName = Literal["auto", "gymnasium", "compiled", "torch"]
Priority = Literal["high", "normal", "low"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)
DEFAULT_POOL = "cpu"


class Options(TypedDict, total=False):
    """The options of `evaluate` and `submit`. `docs/client.md` describes each."""

    episodes: int | None
    seed: int | None
    seeds: Sequence[int] | None
    independent_seeds: bool
    max_steps: int | None
    max_batch: int | None
    env_kwargs: Mapping[str, Any] | None
    atari: Atari | None
    reuse_envs: bool
    engine: EngineName
    episode_timeout: float | None
    failure_fitness: float | None
    pool: str | None
    priority: Priority
    deadline: float | None


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How each episode is run: all that a worker needs, besides weights and seeds."""

    env: str
    policy: Policy
    env_kwargs_json: str = "{}"
    atari: Atari | None = None
    engine: EngineName = "auto"
    max_steps: int | None = None
    max_batch: int | None = None
    episode_timeout: float | None = None
    reuse_envs: bool = True


@dataclass(frozen=True, kw_only=True)
class JobSpec(Setup):
    """A setup, the episodes to run with it, and their place in the queue. Valid once made."""

    episodes: int | None = None
    seed: int | None = None
    seeds: tuple[int, ...] | None = None
    independent_seeds: bool = False
    failure_fitness: float | None = None
    pool: str = DEFAULT_POOL
    priority: Priority = "normal"
    deadline: float | None = None

    @classmethod
    def from_options(cls, env: str, policy: Policy, options: Options) -> JobSpec:
        checks.known_keys("option", options, Options.__annotations__)
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        text = env_kwargs.to_json(given.pop("env_kwargs", {}))
        return cls(env=env, policy=policy, env_kwargs_json=text, **given)

    def __post_init__(self) -> None:
        _check_env_id(self.env)
        if not isinstance(self.policy, Policy):
            raise checks.invalid("policy", "a policy such as evalfleet.MLP()", self.policy)
        if not isinstance(self.atari, Atari | None):
            raise checks.invalid("atari", "an evalfleet.Atari()", self.atari)
        checks.settle(self, env_kwargs_json=env_kwargs.checked_json(self.env_kwargs_json))
        for field, check in _CHECKS.items():
            if (value := getattr(self, field)) is not None:
                checks.settle(self, **{field: check(field, value)})
        if self.seeds is not None:
            self._check_listed_seeds(self.seeds)

    @property
    def episodes_each(self) -> int:
        return len(self.seeds) if self.seeds else self.episodes or 1

    @cached_property
    def setup(self) -> Setup:
        return Setup(**{field.name: getattr(self, field.name) for field in fields(Setup)})

    def _check_listed_seeds(self, seeds: tuple[int, ...]) -> None:
        if not seeds:
            raise checks.invalid("seeds", "at least one seed", [])
        if self.episodes not in (None, len(seeds)):
            raise checks.invalid("episodes", f"{len(seeds)}, the length of seeds", self.episodes)
        if self.seed is not None or self.independent_seeds:
            other = "independent_seeds" if self.seed is None else "seed"
            raise InvalidJobError(f"seeds: expected either seeds or {other}, got both")


_CHECKS: dict[str, Callable[[str, object], object]] = {
    "engine": partial(checks.choice, choices=get_args(EngineName)),
    "max_steps": partial(checks.integer, low=1, high=limits.STEPS),
    "max_batch": partial(checks.integer, low=1, high=limits.BATCH),
    "episode_timeout": partial(checks.positive, high=limits.SECONDS),
    "reuse_envs": checks.flag,
    "episodes": partial(checks.integer, low=1, high=limits.EPISODES),
    "seed": partial(checks.integer, low=0, high=limits.SEED),
    "seeds": partial(checks.integers, low=0, high=limits.SEED, most=limits.LISTED_SEEDS),
    "independent_seeds": checks.flag,
    "failure_fitness": checks.number,
    "pool": checks.name,
    "priority": partial(checks.choice, choices=PRIORITIES),
    "deadline": partial(checks.positive, high=limits.SECONDS),
}


def _check_env_id(env: object) -> None:
    if isinstance(env, str) and ":" in env:
        raise checks.invalid(
            "env",
            "an id with no 'module:' part, since a job may not import code "
            "(name the module in env_modules or --env-module)",
            env,
        )
    if not isinstance(env, str) or not re.fullmatch(r"[\w./-]{1,200}", env):
        raise checks.invalid("env", "a Gymnasium id such as 'CartPole-v1'", env)
