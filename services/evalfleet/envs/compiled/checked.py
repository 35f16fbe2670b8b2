"""Compiled dynamics are used only while they agree with the Gymnasium that is installed."""

import copy
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.envs import generators
from evalfleet.envs.compiled.dynamics import Doubles, Dynamics, World
from evalfleet.envs.compiled.wrapped import around, unmodelled_wrapper
from evalfleet.envs.environment import Environment, discard, reset
from evalfleet.spec.errors import Unsupported, describe

TOLERANCE = 1e-6
SEEDS = (0, 2**31 - 1, 2**40 + 7)
CHECKED_STEPS, SCATTERED_STATES = 20, 100


class CompiledEnv:
    """Dynamics, with an instance that lends them its constants and its simulator.

    Raises Unsupported unless they match the environment's resets, the steps that follow, and single
    steps from all over the state space. A check that is not `thorough` makes only a few steps.

    Attributes:
        info: Where each value of a step's `info` is in `World.info`.
        info_difference: Empty, unless those differ from the environment's own.
    """

    def __init__(self, dynamics: Dynamics, environment: Environment, thorough: bool) -> None:
        spec = environment.spec
        if spec.entry_point != dynamics.entry_point or spec.additional_wrappers:
            raise Unsupported("the id is registered to something other than Gymnasium's own class")
        options = {*spec.kwargs, *environment.kwargs} - {"max_episode_steps"}
        if unmodelled := sorted(options - dynamics.options):
            raise Unsupported(f"the compiled form does not model env_kwargs {unmodelled}")
        self._interface, self._self_contained = environment.interface, environment.self_contained
        self._reset_options = environment.recipe.reset_options_json
        self.info: dict[str, slice] = {}
        self.info_difference = ""
        self._starts, self._is_scattered = (b"", np.empty((0, 0))), False
        wrapped, truth = environment.new(), None
        self._env, is_wrapped = wrapped.unwrapped, bool(environment.recipe.wrappers)
        try:
            if not is_wrapped and wrapped is not self._env:  # Its entry point added that.
                raise unmodelled_wrapper(wrapped)
            self.dynamics = around(dynamics, wrapped)
            self.constants = np.array(self.dynamics.constants(self._env), np.float64)
            steps = CHECKED_STEPS if thorough else 3
            if is_wrapped and (limit := environment.step_limit(None)):  # Its TimeLimit is in place.
                steps = min(steps, limit - 1)
            world = self._compare_episodes(truth := environment.new(), steps, thorough)
            if thorough and not is_wrapped:
                self._compare_scattered_steps(world, truth)
        except Exception as error:
            discard(self._env)
            why = f"it could not be checked against Gymnasium: {describe(error)}"
            raise error if isinstance(error, Unsupported) else Unsupported(why) from None
        finally:
            discard(truth)

    @property
    def instance(self) -> Any:
        """The unwrapped environment."""
        return self._env

    def scattered(self) -> "CompiledEnv":
        """The same dynamics, with episodes that start all over the state space."""
        twin = copy.copy(self)
        twin._starts, twin._is_scattered = (b"", self._starts[1]), True
        return twin

    def starts(self, seeds: NDArray[np.int64]) -> Doubles:
        """The last are kept, since a job's tasks often have the same and a reset can be slow."""
        if self._starts[0] != (key := seeds.tobytes()):
            if self.dynamics.starts and not (self._reset_options or self._is_scattered):
                states = self.dynamics.starts(seeds)
            else:
                states = np.array([self._start(seed) for seed in seeds.tolist()])
            self._starts = key, np.ascontiguousarray(states, float)
        return self._starts[1]

    def world(self, actions: Doubles) -> World:
        """Lanes that take their `(controls, lanes)` actions from here."""
        lanes, info = actions.shape[1], max((at.stop for at in self.info.values()), default=0)
        return World(
            self.constants,
            self._addresses,
            np.zeros((self._starts[1].shape[1], lanes)),
            actions,
            np.zeros((self._interface.inputs, lanes)),
            np.zeros(lanes),
            np.zeros(lanes, np.bool_),
            np.zeros((info, lanes)),
        )

    def _start(self, seed: int) -> Doubles:
        self._reset(self._env, seed)
        if self._is_scattered:
            return self.dynamics.scatter(self._env, np.random.default_rng(seed))
        return self.dynamics.state_of(self._env)

    def _reset(self, env: Any, seed: int) -> Any:
        if not self._self_contained:
            generators.seed_all(seed)
        return reset(env, seed, self._reset_options)

    def _compare_episodes(self, truth: Any, steps: int, thorough: bool) -> World:
        seeds = np.array(SEEDS if thorough else SEEDS[:1])
        starts = self.starts(seeds)
        if starts.tobytes() != self.starts(seeds[::-1])[::-1].tobytes():
            raise Unsupported("its reset depends on more than the seed")
        self._addresses = np.array(self.dynamics.addresses(self._env), np.int64)
        self._actions = copy.deepcopy(truth.action_space)
        self._actions.seed(0)
        if self.dynamics.info:  # Only a step tells how long its vectors are.
            truth.reset(seed=0)
            given, end = truth.step(np.zeros_like(self._actions.low))[4], 0
            for name in self.dynamics.info:
                self.info[name] = slice(end, end := end + np.size(given.get(name, 0)))
        world = self.world(np.zeros((len(self._interface.controls), 1)))
        for seed, start in zip(seeds.tolist(), starts, strict=True):
            self._begin(world, start)
            first = self._reset(truth, seed)
            if difference := _difference("first observation", world.observations, first):
                raise Unsupported(f"{difference}, with seed {seed}")
            for _ in range(steps):
                if self._step_both(world, truth):
                    break
        return world

    def _compare_scattered_steps(self, world: World, truth: Any) -> None:
        random = np.random.default_rng(0)
        for seed in range(SCATTERED_STATES):
            truth.reset(seed=seed)
            self._begin(world, self.dynamics.scatter(truth, random))
            self._step_both(world, truth)

    def _begin(self, world: World, state: Doubles) -> None:
        world.state[:, 0] = state
        self.dynamics.begin(world, 0)

    def _step_both(self, world: World, truth: Any) -> bool:
        before, action = world.observations[:, 0].copy(), self._actions.sample()
        world.actions[:, 0] = np.ravel(action)
        self.dynamics.step(world)
        observation, reward, terminated, truncated, info = truth.step(action)
        if difference := (
            _difference("observation", world.observations, observation)
            or _difference("reward", world.rewards, reward)
            or _difference("end (terminated)", world.terminated, terminated)
            or _difference("end (truncated)", False, truncated)
        ):
            with np.printoptions(threshold=12, linewidth=1000):
                raise Unsupported(f"{difference}, on action {action} after observation {before}")
        if self.dynamics.info is not None and not self.info_difference:
            if names := sorted({*info} ^ {*self.info}):
                self.info_difference = f"the compiled form does not model the info {names}"
            else:
                values = np.hstack([[], *(info[name] for name in self.info)])
                self.info_difference = _difference("info", world.info, values)
        return bool(terminated)


_Verdicts = dict[bool, CompiledEnv | str]
_checked: weakref.WeakKeyDictionary[Environment, _Verdicts] = weakref.WeakKeyDictionary()


def compiled(dynamics: Dynamics, environment: Environment, thorough: bool) -> CompiledEnv:
    """Checked once for each environment."""
    if thorough not in (verdicts := _checked.setdefault(environment, {})):
        try:
            if thorough and environment.recipe.wrappers:
                _check_without_wrappers(dynamics, environment)
            verdicts[thorough] = CompiledEnv(dynamics, environment, thorough)
        except Unsupported as why:
            verdicts[thorough] = str(why)
    if isinstance(verdict := verdicts[thorough], str):
        raise Unsupported(verdict)
    return verdict


def _check_without_wrappers(dynamics: Dynamics, environment: Environment) -> None:
    """A wrapper's own state cannot be scattered."""
    bare = Environment(environment.recipe._replace(wrappers=()))
    try:
        CompiledEnv(dynamics, bare, thorough=True)
    finally:
        bare.keep_at_most(0)


def _difference(what: str, ours: Any, theirs: Any) -> str:
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    differs = "the installed Gymnasium differs from the compiled form: its"
    if ours.size != theirs.size:
        return f"{differs} {what} had {theirs.size} values, not {ours.size}"
    truth = theirs.astype(np.float64)
    close = abs(ours - truth) <= TOLERANCE * (1 + abs(truth))
    if close.all():
        return ""
    place = close.argmin()
    index = f"[{place}]" if ours.size > 1 else ""
    return f"{differs} {what}{index} was {theirs[place]!s}, not {ours[place]!s}"
