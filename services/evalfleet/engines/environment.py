"""One environment id with its arguments, and the instances of it that a worker keeps."""

import contextlib
import copy
import dataclasses
import json
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from evalfleet.engines import registry, spaces
from evalfleet.engines.atari import preprocessed
from evalfleet.engines.engine import describe
from evalfleet.engines.teams import TeamEnv
from evalfleet.policies import senses
from evalfleet.spec import limits
from evalfleet.spec.atari import Atari
from evalfleet.spec.errors import InvalidJobError, how_to_install
from evalfleet.spec.options import Setup

Env = gymnasium.Env[Any, Any]

# A reused Box2D world orders its contacts differently, in some episodes only: a probe may miss it.
_KNOWN_TO_LEAK = ("gymnasium.envs.box2d", "pettingzoo.sisl.multiwalker")
_EXTRAS = {"gymnasium.envs.mujoco": "mujoco", "gymnasium.envs.box2d": "box2d", "ale_py": "atari"}


class Environment:
    """Raises InvalidJobError if the environment is unknown or cannot be built.

    Attributes:
        unused: Instances that have never been reset.
        used: Instances that have finished an episode.
        team: For a PettingZoo environment, an instance that describes its agents.
        original: Itself, or the one that it is a view of.
        statistics: What `encode` normalises with.
        context: How many of the interface's last inputs are no part of an observation.
    """

    def __init__(self, env_id: str, kwargs_json: str, atari: Atari | None = None) -> None:
        self.spec = registry.find(env_id)
        self._atari = atari
        self._kwargs_json = kwargs_json
        self.unused: list[Env] = []
        self.used: list[Env] = []
        self.time_limit: int | None = None
        first = self._build_first()
        self.unused.append(first)
        simulator = (first.parallel if isinstance(first, TeamEnv) else first).unwrapped
        self.known_to_leak = any(
            kind.__module__.startswith(_KNOWN_TO_LEAK) for kind in type(simulator).__mro__
        )
        self.interface = spaces.interface(first.observation_space, first.action_space)
        self.encode = spaces.encoder(first.observation_space)
        self.decode = spaces.decoder(first.action_space)
        self.team = first if isinstance(first, TeamEnv) else None
        self.original = self
        self.statistics: senses.Statistics = np.empty((3, 0))
        self.context = 0

    def seen_by(self, setup: Setup) -> "Environment":
        """A view with the same instances, and the interface that the innermost policy has."""
        view = copy.copy(self)
        view.interface = senses.as_seen_by(setup.policy, self.interface, setup)
        view.statistics = senses.statistics(setup.policy, self.interface.inputs)
        view.context = senses.context_size(setup.policy)
        if view.statistics.size:
            flatten, normalize = self.encode or np.ravel, senses.normalizer(view.statistics)
            view.encode = lambda observation: normalize(flatten(observation))
        return view

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(json.loads(self._kwargs_json))

    def is_current(self) -> bool:
        if self.team:
            return self.team.is_current()
        return gymnasium.registry.get(self.spec.id) is self.spec

    def step_limit(self, max_steps: int | None) -> int | None:
        limit = min(filter(None, (self.time_limit, max_steps)), default=None)
        return limit and min(int(limit), limits.STEPS)

    def new(self) -> Env:
        """An instance that has never been reset."""
        if self.unused:
            return self.unused.pop()
        # These two wrappers only check the caller, and cost each step a tenth of its time.
        spec = dataclasses.replace(self.spec, order_enforce=False, disable_env_checker=True)
        if self._atari:
            return preprocessed(spec, self.kwargs, self._atari)
        env = gymnasium.make(spec, **self.kwargs)
        self.time_limit = env.spec.max_episode_steps if env.spec else None
        # The engines count steps themselves.
        own_limit = self.kwargs.get("max_episode_steps") or spec.max_episode_steps
        return env.env if type(env) is TimeLimit and own_limit == self.time_limit else env

    def keep_at_most(self, count: int) -> None:
        while len(self.used) + len(self.unused) > count:
            discard((self.used or self.unused).pop())

    def _build_first(self) -> Env:
        try:
            return self.new()
        except InvalidJobError:
            raise
        except (Exception, SystemExit) as error:
            raise InvalidJobError(self._why_not_built(error)) from error

    def _why_not_built(self, error: BaseException) -> str:
        if isinstance(error, gymnasium.error.DependencyNotInstalled | ImportError):
            for package, extra in _EXTRAS.items():
                if str(self.spec.entry_point).startswith(package):
                    return (
                        f"env: {self.spec.id} needs the {extra!r} extra where the workers run. "
                        + how_to_install(extra)
                    )
        return f"env: {self.spec.id} could not be built: {describe(error)}"


def discard(env: Env | None) -> None:
    if env is not None:
        with contextlib.suppress(Exception):  # Its results stand, however it closes.
            env.close()
