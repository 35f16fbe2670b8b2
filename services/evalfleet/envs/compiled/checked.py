"""Compiled dynamics are used only while they agree with the Gymnasium that is installed."""

import copy
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.envs import generators
from evalfleet.envs.compiled.dynamics import Doubles, Dynamics, World
from evalfleet.envs.environment import Environment, discard
from evalfleet.spec.errors import Unsupported, describe

TOLERANCE = 1e-6
SEEDS = (0, 2**31 - 1, 2**40 + 7)
SCATTERED_STATES = 100


class CompiledEnv:
    """Dynamics, with an instance that lends them its constants and its simulator.

    Raises Unsupported unless they match the environment's resets, the steps that follow, and single
    steps from all over the state space.

    Attributes:
        info: Where each value of a step's `info` is in `World.info`.
        info_difference: Empty, unless those differ from the environment's own.
    """

    def __init__(self, dynamics: Dynamics, environment: Environment) -> None:
        spec = environment.spec
        if spec.entry_point != dynamics.entry_point or spec.additional_wrappers:
            raise Unsupported("the id is registered to something other than Gymnasium's own class")
        options = {*spec.kwargs, *environment.kwargs} - {"max_episode_steps"}
        if unmodelled := sorted(options - dynamics.options):
            raise Unsupported(f"the compiled form does not model env_kwargs {unmodelled}")
        self.dynamics, self._interface = dynamics, environment.interface
        self.info: dict[str, slice] = {}
        self.info_difference = ""
        self._starts = b"", np.empty((0, 0))
        self._env, truth = environment.new(), None
        try:
            if (wrapper := self._env) is not wrapper.unwrapped:
                name = type(wrapper).__name__
                raise Unsupported(f"the compiled form does not model the wrapper {name}")
            self.constants = np.array(dynamics.constants(self._env), np.float64)
            self._compare(truth := environment.new(), environment.self_contained)
        except Exception as error:
            discard(self._env)
            why = f"it could not be checked against Gymnasium: {describe(error)}"
            raise error if isinstance(error, Unsupported) else Unsupported(why) from None
        finally:
            discard(truth)

    def starts(self, seeds: NDArray[np.int64]) -> Doubles:
        """The last are kept, since a job's tasks often have the same and a reset can be slow."""
        if self._starts[0] != (key := seeds.tobytes()):
            self._starts = key, np.ascontiguousarray(self.dynamics.starts(self._env, seeds), float)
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

    def _compare(self, truth: Any, self_contained: bool) -> None:
        starts = self.starts(np.array(SEEDS))
        if starts.tobytes() != self.starts(np.array(SEEDS[::-1]))[::-1].tobytes():
            raise Unsupported("its reset depends on more than the seed")
        self._addresses = np.array(self.dynamics.addresses(self._env), np.int64)
        action_space = copy.deepcopy(truth.action_space)
        action_space.seed(0)
        if self.dynamics.info:  # Only a step tells how long its vectors are.
            truth.reset(seed=0)
            given, end = truth.step(np.zeros_like(action_space.low))[4], 0
            for name in self.dynamics.info:
                self.info[name] = slice(end, end := end + np.size(given.get(name, 0)))
        world = self.world(np.zeros((len(self._interface.controls), 1)))

        def begin(state: Doubles) -> None:
            world.state[:, 0] = state
            self.dynamics.begin(world, 0)

        for seed, start in zip(SEEDS, starts, strict=True):
            begin(start)
            if not self_contained:
                generators.seed_all(seed)
            first = truth.reset(seed=seed)[0]
            if difference := _difference("first observation", world.observations, first):
                raise Unsupported(f"{difference}, with seed {seed}")
            for _ in range(20):
                if self._step_both(world, truth, action_space.sample()):
                    break
        random = np.random.default_rng(0)
        for seed in range(SCATTERED_STATES):
            truth.reset(seed=seed)
            begin(self.dynamics.scatter(truth, random))
            self._step_both(world, truth, action_space.sample())

    def _step_both(self, world: World, truth: Any, action: Any) -> bool:
        before = world.observations[:, 0].copy()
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


_checked: weakref.WeakKeyDictionary[Environment, CompiledEnv | str] = weakref.WeakKeyDictionary()


def compiled(dynamics: Dynamics, environment: Environment) -> CompiledEnv:
    """Checked once for each environment."""
    if environment not in _checked:
        try:
            _checked[environment] = CompiledEnv(dynamics, environment)
        except Unsupported as why:
            _checked[environment] = str(why)
    if isinstance(verdict := _checked[environment], str):
        raise Unsupported(verdict)
    return verdict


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
