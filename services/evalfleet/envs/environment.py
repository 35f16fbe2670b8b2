"""One environment with its arguments and wrappers, and the instances of it that a worker keeps."""

import contextlib
import dataclasses
import json
import math
import time
from collections.abc import Iterable, Iterator
from itertools import takewhile
from operator import is_
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit

from evalfleet.code.opening import Pickles, with_traceback
from evalfleet.envs import atari, factory, files, generators, registry, spaces, wrappers
from evalfleet.envs.team import TeamEnv
from evalfleet.envs.wrapper_registry import REGISTERED
from evalfleet.spec import checks, limits, plain_json
from evalfleet.spec.environment import Recipe
from evalfleet.spec.errors import InvalidJobError, describe, how_to_install
from evalfleet.spec.spaces import Spaces

Env = gymnasium.Env[Any, Any]

# Their instances share nothing, and draw only from generators of their own.
_SELF_CONTAINED = ("gymnasium.envs.", "ale_py.")
# A reused Box2D world orders its contacts differently, in some episodes only: a probe may miss it.
# LunarLander makes a new world at each reset.
_KNOWN_TO_LEAK = (
    *("gymnasium.envs.box2d.bipedal_walker", "gymnasium.envs.box2d.car_racing"),
    "pettingzoo.sisl.multiwalker",
)
_EXTRAS = {"gymnasium.envs.mujoco": "mujoco", "gymnasium.envs.box2d": "box2d", "ale_py": "atari"}


class Environment:
    """Raises InvalidJobError if the environment is unknown or cannot be built.

    Attributes:
        unused, used: Instances that have never been reset, and those that have finished an episode.
        self_contained: Whether it is known to keep to itself.
        reusable: False if a used instance is known to differ from a new one.
        build_seconds: The least that an instance took, unless it keeps to itself.
        agents: Those of a PettingZoo environment. Any other has none.
        spaces: As its users know them, so a team's are by agent.
        warning: What the owner of a job on it should know.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, env_id = recipe, recipe.env
        self._factory = recipe.env_factory and Pickles(recipe.env_factory)
        self.spec = spec = EnvSpec(env_id) if self._factory else registry.find(env_id)
        arguments = [json.loads(wrapper.arguments_json) for wrapper in recipe.wrappers]
        self._paths = files.possible_paths([spec.kwargs, self.kwargs, arguments])
        self._files = files.fingerprint(self._paths)
        self.self_contained = (
            str(spec.entry_point).startswith(_SELF_CONTAINED)
            and not spec.additional_wrappers
            and not any(wrapper.name in REGISTERED for wrapper in recipe.wrappers)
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
        if self.self_contained and isinstance(self.action_space, gymnasium.spaces.Discrete):
            # Gymnasium's own take either kind of integer, and check one of Python's much sooner.
            self.decode = lambda values: values[:, 0].astype(int).tolist()
        self.agents = first.members if isinstance(first, TeamEnv) else ()
        own = Spaces(self.observation_space, self.action_space)
        self.spaces = first.spaces if isinstance(first, TeamEnv) else own
        self._registrations = self._current_registrations()

        layers = list(_layers(first))
        self.longest = max(limits.ENDLESS_STEPS, *_time_limits(layers), 0)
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
        return plain_json.from_json(self.recipe.env_kwargs_json)

    def is_current(self) -> bool:
        """False once a name is registered again, as in a notebook, or one of its files changes."""
        same_files = self._files == files.fingerprint(self._paths)
        return same_files and all(map(is_, self._current_registrations(), self._registrations))

    def reset(self, env: Env, seed: int) -> Any:
        """Gives the first observation."""
        return reset(env, seed, self.recipe.reset_options_json)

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

    def new(self, for_reuse: bool = True) -> Env:
        """An instance that has never been reset. One that is not `for_reuse` is built sooner."""
        if self.unused:
            return self.unused.pop()
        if self.self_contained:
            spaces.hasten_checks((env := self._build()).unwrapped.action_space)
            return env
        if not for_reuse:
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

    def _current_registrations(self) -> list[object]:
        of_wrappers = [REGISTERED.get(wrapper.name) for wrapper in self.recipe.wrappers]
        return [None if self._factory else registry.registration(self.spec.id), *of_wrappers]

    def _build(self) -> Env:
        if self._factory and not self.recipe.atari:
            built: Env = factory.build(self._factory, self.kwargs, self._wrapped)
            return built
        # These two wrappers only check the caller, and cost each step a tenth of its time.
        spec = dataclasses.replace(self.spec, order_enforce=False, disable_env_checker=True)
        reloads = any(wrapper.name in REGISTERED for wrapper in self.recipe.wrappers)
        if self.recipe.atari:
            return self._wrapped(atari.preprocessed(spec, self.kwargs, self.recipe.atari, reloads))
        return self._wrapped(atari.make(spec, self.kwargs, reloads))

    def _wrapped(self, env: Env) -> Env:
        recipe = self.recipe
        if recipe.wrappers and isinstance(env, TeamEnv):
            raise checks.invalid("wrappers", "none for a team", recipe.wrappers[0].name)
        # The loops count steps themselves. A limit inside another wrapper is that wrapper's affair.
        is_bare = not (self._factory or recipe.atari or self.spec.additional_wrappers)
        has_limit = self.kwargs.get("max_episode_steps") or self.spec.max_episode_steps
        own = [env] if is_bare and has_limit not in (None, -1) and type(env) is TimeLimit else []
        if not recipe.wrappers:
            self._time_limit = min(_time_limits(own), default=None)
            return env.env if own else env  # type: ignore[attr-defined]
        wrapped: Env = wrappers.wrap(env, recipe.wrappers)
        if not wrappers.first_not_step_for_step(recipe.wrappers):
            added = takewhile(lambda layer: layer is not env, _layers(wrapped))
            self._time_limit = min(_time_limits([*own, *added]), default=None)
        return wrapped

    def _build_first(self) -> Env:
        try:
            with generators.preserved(not self.self_contained):
                return self.new()
        except InvalidJobError:
            raise
        except (Exception, SystemExit) as error:
            raise InvalidJobError(self._why_not_built(error)) from error

    def _why_not_built(self, error: BaseException) -> str:
        if isinstance(error, gymnasium.error.DependencyNotInstalled | ModuleNotFoundError):
            for package, extra in _EXTRAS.items():
                if str(self.spec.entry_point).startswith(package):
                    return (
                        f"env: {self.spec.id} needs the {extra!r} extra where the workers run. "
                        + how_to_install(extra)
                    )
        why = with_traceback(error) if self._factory else describe(error)
        return f"env: {self.spec.id} could not be built: {why}"


def reset(env: Env, seed: int, options_json: str) -> Any:
    """Each reset has a copy of the options, which it may change."""
    if options_json:
        return env.reset(seed=seed, options=plain_json.from_json(options_json))[0]
    return env.reset(seed=seed)[0]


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


def _time_limits(layers: Iterable[Any]) -> list[int]:
    return [layer._max_episode_steps for layer in layers if isinstance(layer, TimeLimit)]


def _is_learning(layer: Any) -> bool:
    has_statistics = bool({"obs_rms", "return_rms"} & getattr(layer, "__dict__", {}).keys())
    return has_statistics and getattr(layer, "update_running_mean", True)
