"""One environment id with its arguments, and the instances of it that a worker keeps."""

import contextlib
import dataclasses
import json
import math
import time
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from evalfleet.envs import files, generators, registry, spaces
from evalfleet.envs.atari import preprocessed
from evalfleet.envs.team import TeamEnv
from evalfleet.spec import limits
from evalfleet.spec.atari import Atari
from evalfleet.spec.errors import InvalidJobError, describe, how_to_install

Env = gymnasium.Env[Any, Any]

# Their instances share nothing, and draw only from generators of their own.
_SELF_CONTAINED = ("gymnasium.envs.", "ale_py.")
# A reused Box2D world orders its contacts differently, in some episodes only: a probe may miss it.
_KNOWN_TO_LEAK = ("gymnasium.envs.box2d", "pettingzoo.sisl.multiwalker")
_EXTRAS = {"gymnasium.envs.mujoco": "mujoco", "gymnasium.envs.box2d": "box2d", "ale_py": "atari"}


class Environment:
    """Raises InvalidJobError if the environment is unknown or cannot be built.

    Attributes:
        unused, used: Instances that have never been reset, and those that have finished an episode.
        self_contained: Whether it is known to keep to itself.
        reusable: False if a used instance is known to differ from a new one.
        build_seconds: The least that an instance took, unless it keeps to itself.
        agents: Those of a PettingZoo environment. Any other has none.
        warning: What the owner of a job on it should know.
    """

    def __init__(self, env_id: str, kwargs_json: str, atari: Atari | None = None) -> None:
        self.spec = spec = registry.find(env_id)
        self._atari, self._kwargs_json = atari, kwargs_json
        self._paths = files.possible_paths([spec.kwargs, self.kwargs])
        self._files = files.fingerprint(self._paths)
        self.self_contained = (
            str(spec.entry_point).startswith(_SELF_CONTAINED) and not spec.additional_wrappers
        )
        self.unused: list[Env] = []
        self.used: list[Env] = []
        self._time_limit: int | None = None
        self.reusable, self.build_seconds = True, math.inf
        first = self._build_first()
        self.observation_space, self.action_space = first.observation_space, first.action_space
        self.interface = spaces.interface(self.observation_space, self.action_space)
        self.encode = spaces.encoder(self.observation_space)
        self.decode = spaces.decoder(self.action_space)
        self.agents = first.members if isinstance(first, TeamEnv) else ()
        self._registration = registry.registration(env_id)
        self.longest = max(limits.ENDLESS_STEPS, (first.spec and first.spec.max_episode_steps) or 0)

        layers = list(_layers(first))
        learning = [type(layer).__name__ for layer in layers if _is_learning(layer)]
        self.warning = ", ".join(learning) and (
            f"{env_id} is wrapped in {', '.join(learning)}, which learns its statistics anew in "
            "each episode, so they are not those of training. Leave it out, and give the policy "
            "its own with evalfleet.Normalized"
        )
        # The first was built without an episode's seed. Its draws may have been those of an import.
        if self.reusable:
            self.unused.append(first)
        else:
            discard(first)
        kinds = type(layers[-1]).__mro__
        self.reusable = not (
            learning or any(k.__module__.startswith(_KNOWN_TO_LEAK) for k in kinds)
        )

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(json.loads(self._kwargs_json))

    def is_current(self) -> bool:
        """False once its id is registered again, as in a notebook, or one of its files changes."""
        same_files = self._files == files.fingerprint(self._paths)
        return same_files and registry.registration(self.spec.id) is self._registration

    def isolated(self) -> contextlib.AbstractContextManager[None]:
        """For all that runs its code, so that the global generators are left as they were."""
        return contextlib.nullcontext() if self.self_contained else generators.preserved()

    def step_limit(self, max_steps: int | None) -> int | None:
        """The length at which a loop must truncate an episode."""
        limit = min(filter(None, (self._time_limit, max_steps)), default=None)
        return limit and min(int(limit), limits.STEPS)

    def flatten(self, observation: Any) -> Any:
        values = (self.encode or np.ravel)(observation)
        if len(values) != self.interface.inputs:  # NumPy would spread one value over all of them.
            counts = f"{self.interface.inputs} values, got {len(values)}"
            raise ValueError(f"expected an observation of {counts}")
        return values

    def new(self) -> Env:
        """An instance that has never been reset."""
        if self.unused:
            return self.unused.pop()
        if self.self_contained:
            return self._build()
        before, began = self.reusable and generators.fingerprint(), time.perf_counter()
        env = self._build()
        self.build_seconds = min(self.build_seconds, time.perf_counter() - began)
        # One that was built from a draw belongs to that episode's seed.
        self.reusable = self.reusable and generators.fingerprint() == before
        return env

    def keep_at_most(self, count: int) -> None:
        while len(self.used) + len(self.unused) > count:
            discard((self.used or self.unused).pop())

    def _build(self) -> Env:
        # These two wrappers only check the caller, and cost each step a tenth of its time.
        spec = dataclasses.replace(self.spec, order_enforce=False, disable_env_checker=True)
        if self._atari:
            return preprocessed(spec, self.kwargs, self._atari)
        env = gymnasium.make(spec, **self.kwargs)
        limit = self.kwargs.get("max_episode_steps") or spec.max_episode_steps
        # The loops count steps themselves. A limit inside another wrapper is that wrapper's affair.
        if limit not in (None, -1) and type(env) is TimeLimit and not spec.additional_wrappers:
            self._time_limit, env = limit, env.env
        return env

    def _build_first(self) -> Env:
        try:
            with self.isolated():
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


def _layers(env: Any) -> Iterator[Any]:
    """Its wrappers from the outermost in, and then the simulator."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env.parallel.unwrapped if isinstance(env, TeamEnv) else env


def _is_learning(layer: Any) -> bool:
    has_statistics = bool({"obs_rms", "return_rms"} & vars(layer).keys())
    return has_statistics and getattr(layer, "update_running_mean", True)
