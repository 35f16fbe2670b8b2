"""What a job asks for, apart from its weights."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Literal, Self, TypedDict, TypeVar, cast, get_args

from evalfleet.spec import bookmark, checks, info, limits, lineage, plain_json
from evalfleet.spec.atari import Atari
from evalfleet.spec.behaviour import Behaviour
from evalfleet.spec.behaviour import checked as checked_behaviour
from evalfleet.spec.bookmark import Bookmark
from evalfleet.spec.code import Code
from evalfleet.spec.environment import (
    EnvWrapper,
    PerCandidate,
    PerEpisode,
    Recipe,
    Sweep,
    Wrappers,
    checked_wrappers,
)
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.info import InfoValue, Reduction
from evalfleet.spec.lineage import Lineage
from evalfleet.spec.policy import Policy, checked_policy

EngineName = Literal["auto", "gymnasium", "compiled", "torch", "warp"]
Actions = Literal["greedy", "sampled"]
Priority = Literal["high", "normal", "low"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)
DEFAULT_POOL = "cpu"
# The options that a result or a model file notes, so that its episodes can be run again.
EPISODE_OPTIONS = (
    *("max_steps", "env_kwargs", "atari", "actions", "epsilon"),
    *("wrappers", "reset_options"),
)


class Options(TypedDict, total=False):
    """The options of a job, which `evaluate`, `submit`, `collect` and `race` take as keywords.

    Every option may be left out, and passing `None` is the same as leaving it out.

    Attributes:
        episodes: How many episodes each candidate plays. The default is 1.
        seed: The number from which the episodes' seeds are derived. The default is 0. Asking for
            more episodes extends the same sequence. Neighbouring values share no episode, so a
            generation's number makes a good seed.
        seeds: A seed for each episode, passed unchanged to `env.reset`. It cannot be combined
            with `seed` or `independent_seeds`.
        independent_seeds: Gives each candidate seeds of its own. By default all candidates play
            the same seeds.
        steps: In place of `episodes`, for one candidate: play whole episodes until they add up to
            this many steps.
        until_stopped: In place of `episodes`, for one candidate and only in `submit`: play
            episodes until `job.stop()` is called.
        stint: Makes each of the job's episodes a stint of exactly this many steps, during which
            the environment is reset whenever its own episode ends.
        resume: With `stint`, a `Bookmark` for each candidate that says where to go on from. The
            result then has `bookmarks` for the next job.
        actions: `"greedy"`, the default, takes the policy's best action. `"sampled"` draws each
            action from the policy's distribution.
        epsilon: The probability of replacing an action with a uniformly random one. The default
            is 0.
        info: Values to gather from the environment's `info`, as in `{"cost": "sum"}`. Each name
            has one reduction or a list of them: `"last"`, `"sum"`, `"mean"`, `"max"` or `"min"`.
        moments: Also returns the count, mean and variance of the observations.
        final_observations: Also returns the last observation of each episode.
        squared_actions: Also returns the sum of the squared actions of each episode.
        behaviour: A `Behaviour`, or a dict of its arguments. Also returns a series of each
            episode's observations, actions or `info` values.
        max_steps: Truncates each episode after this many steps. It never lifts the environment's
            own limit, for which an id has `env_kwargs={"max_episode_steps": n}`.
        max_batch: The most episodes that one worker plays side by side. By default a Python
            environment plays one at a time, unless it is one of Gymnasium's own or an Atari game.
            A value above 1 is your word that its instances share no state. No more than 1,024
            instances in Python play at once.
        env_kwargs: Arguments for `gymnasium.make`. They may be numbers, strings, booleans, `None`,
            lists and dicts, and tuples arrive as lists. A service refuses names of files. A class
            or a function that stands for the environment is called with them, and they may then be
            anything that can be pickled. `PerEpisode` and `PerCandidate` sweep over several dicts.
        wrappers: Wrappers to put around the environment, the innermost first. Each is a name, or a
            name and a dict of arguments, as in `("FrameStackObservation", {"stack_size": 4})`.
        reset_options: What `env.reset` is given as its `options`: a dict of plain data and arrays.
        atari: An `Atari`, or a dict of its arguments. It applies Gymnasium's Atari preprocessing
            and stacks frames.
        reuse_envs: `False` builds a new environment for each episode. By default a worker reuses
            an environment if a test shows that this changes nothing.
        engine: What runs the episodes. The default, `"auto"`, picks the fastest engine that
            applies. The others are `"compiled"`, `"gymnasium"`, `"torch"` and `"warp"`.
        episode_timeout: The seconds after which an episode fails. By default there is no limit.
        failure_fitness: The fitness to give a candidate that has a failed episode. Without it, a
            failed episode raises `EvaluationError`.
        pool: The group of evaluators that may run the job. The default is `"cpu"`. A local fleet
            serves every pool.
        priority: `"high"`, `"normal"` (the default) or `"low"`. Waiting work of a higher priority
            starts first.
        deadline: The seconds after which the whole job is stopped. By default there is no limit.
        supersede: For a job on a published version: cancels the jobs on older versions that have
            the same conditions and have not begun.
    """

    episodes: int | None
    seed: int | None
    seeds: Sequence[int] | None
    independent_seeds: bool
    steps: int | None
    until_stopped: bool
    stint: int | None
    resume: Sequence[Bookmark] | None
    actions: Actions
    epsilon: float
    info: Mapping[str, Reduction | Sequence[Reduction]] | None
    moments: bool
    final_observations: bool
    squared_actions: bool
    behaviour: Behaviour | Mapping[str, Any] | None
    max_steps: int | None
    max_batch: int | None
    env_kwargs: Mapping[str, Any] | PerEpisode | PerCandidate | None
    wrappers: Wrappers | None
    reset_options: Mapping[str, Any] | None
    atari: Atari | Mapping[str, Any] | None
    reuse_envs: bool
    engine: EngineName
    episode_timeout: float | None
    failure_fitness: float | None
    pool: str | None
    priority: Priority
    deadline: float | None
    supersede: bool


# Marks an option that asks for the recorder of its name, in `evalfleet.recorders`.
_RECORDER = {"recorder": True}


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How each episode is run: all that a worker needs, besides weights and seeds."""

    env: str
    policy: Policy
    env_kwargs_json: str = "{}"
    sweep: Sweep | None = None
    atari: Atari | None = None
    env_factory: Code | None = None  # With one, `env` is only its name.
    env_modules: Code | None = None
    wrappers: tuple[EnvWrapper, ...] = ()
    reset_options_json: str = ""
    spaces_only: bool = False  # A dry run that leaves the policy aside
    in_sweep: bool = False  # Set by a worker, on the setup of one of a sweep's dicts
    engine: EngineName = "auto"
    max_steps: int | None = None
    max_batch: int | None = None
    episode_timeout: float | None = None
    reuse_envs: bool = True
    actions: Actions = "greedy"
    epsilon: float = 0.0
    stint: int | None = None
    info: tuple[InfoValue, ...] = field(default=(), metadata=_RECORDER)
    moments: bool = field(default=False, metadata=_RECORDER)
    final_observations: bool = field(default=False, metadata=_RECORDER)
    squared_actions: bool = field(default=False, metadata=_RECORDER)
    behaviour: Behaviour | None = field(default=None, metadata=_RECORDER)
    collect: bool = field(default=False, metadata=_RECORDER)
    bookmarks: bool = field(default=False, metadata=_RECORDER)  # It follows from `resume`.

    @property
    def recorders(self) -> tuple[str, ...]:
        return tuple(name for name in RECORDERS if getattr(self, name))

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe(*_RECIPE(self))

    @cached_property
    def code(self) -> tuple[Code, ...]:
        of_policy = (code for leaf in self.policy.leaves() for code in leaf.code())
        return tuple(filter(None, (self.env_modules, self.env_factory, *of_policy)))

    def with_code(self, read: Callable[[str], bytes]) -> Self:
        """A copy whose code has the bytes that `read` gives for its digest."""
        if not self.code:
            return self
        memo: dict[int, Any] = {id(one): replace(one, data=read(one.digest)) for one in self.code}
        policy, factory, modules = copy.deepcopy(
            (self.policy, self.env_factory, self.env_modules), memo
        )
        return replace(self, policy=policy, env_factory=factory, env_modules=modules)

    @cached_property
    def structure(self) -> Hashable:
        """Equal for setups that differ only in what their policies have learnt."""
        return self.policy.structure(), _ALL_BUT_POLICY(self)

    def __eq__(self, other: object) -> bool:
        """Equal policies can differ in their origin, which is part of their structure."""
        is_alike = isinstance(other, Setup) and self.structure == other.structure
        return is_alike and self.policy == cast(Setup, other).policy

    def __hash__(self) -> int:
        return hash(self.structure)


_SETUP_FIELDS = [one.name for one in fields(Setup)]
_ALL_BUT_POLICY = attrgetter(*(name for name in _SETUP_FIELDS if name != "policy"))
_RECIPE = attrgetter(*Recipe._fields)
RECORDERS = tuple(one.name for one in fields(Setup) if one.metadata == _RECORDER)
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class JobSpec(Setup):
    """A setup, the episodes to run with it, and their place in the queue. Valid once made.

    With `lineages`, they are the candidates, and the job's weights are only their origin.
    """

    lineages: tuple[Lineage, ...] = ()
    resume: tuple[Bookmark, ...] = ()
    episodes: int | None = None
    seed: int | None = None
    seeds: tuple[int, ...] | None = None
    independent_seeds: bool = False
    steps: int | None = None
    until_stopped: bool = False
    failure_fitness: float | None = None
    pool: str = DEFAULT_POOL
    priority: Priority = "normal"
    deadline: float | None = None
    supersede: bool = False

    @classmethod
    def from_options(cls, env: str, policy: Policy, options: Options, **more: Any) -> JobSpec:
        """`more` are fields that no option stands for."""
        checks.known_keys("option", options, Options.__annotations__)
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        # On the wire an empty one would be no `resume`.
        if "resume" in given and not bookmark.checked("resume", given["resume"]):
            raise checks.invalid("resume", "an evalfleet.Bookmark for each candidate", [])
        if isinstance(given.get("atari"), Mapping):
            given["atari"] = Atari.of(given["atari"])
        if isinstance(given.get("env_kwargs"), Sweep):
            given["sweep"] = given.pop("env_kwargs")
        for name in ("env_kwargs", "reset_options"):
            if name in given:
                given[f"{name}_json"] = plain_json.to_json(
                    name, given.pop(name), exact=name != "env_kwargs"
                )
        return cls(env=env, policy=policy, **given, **more)

    def __post_init__(self) -> None:
        _check_env_id(self.env)
        checked_policy(self.policy)
        if not isinstance(self.atari, Atari | None):
            raise checks.invalid("atari", "an evalfleet.Atari()", self.atari)
        if (text := self.env_kwargs_json) != Setup.env_kwargs_json:
            checks.set_fields(self, env_kwargs_json=plain_json.checked_json("env_kwargs", text))
        if text := self.reset_options_json:
            checks.set_fields(
                self, reset_options_json=plain_json.checked_json("reset_options", text)
            )
        for name, check in _CHECKS.items():
            value = getattr(self, name)
            if value is not None and value is not getattr(JobSpec, name):  # A default is valid.
                checks.set_fields(self, **{name: check(name, value)})
        if self.behaviour:  # The loops read only those values that `info` names.
            unread = sorted({*self.behaviour.names} - {one.name for one in self.info})
            checks.set_fields(
                self, info=info.checked("info", (*self.info, *map(InfoValue, unread)))
            )
        self._check_episodes()

    def _check_episodes(self) -> None:
        if self.seeds is not None:
            self._check_listed_seeds(self.seeds)
        given = [
            name for name in ("steps", "until_stopped", "episodes", "seeds") if getattr(self, name)
        ]
        if self.open_ended and len(given) > 1:
            raise InvalidJobError(f"{given[0]}: expected either that or {given[1]}, got both")
        if self.sweep:
            self._check_sweep(self.sweep)
        if self.collect and self.failure_fitness is not None:
            expected = "none, since samples may not have gaps"
            raise checks.invalid("failure_fitness", expected, self.failure_fitness)
        if self.stint and (self.open_ended or self.collect):
            raise InvalidJobError("stint: expected it without steps, until_stopped or collect")
        if self.resume and (not self.stint or self.episodes_each > 1):
            got = f"stint={self.stint}, episodes={self.episodes_each}"
            raise InvalidJobError(f"resume: expected it with a stint and one episode, got {got}")

    @property
    def open_ended(self) -> bool:
        """Whether it is not known beforehand how many of the episodes will count."""
        return bool(self.steps or self.until_stopped)

    @property
    def episodes_each(self) -> int:
        """The most, if the job is open-ended."""
        if self.open_ended:
            return min(self.steps or limits.UNTIL_STOPPED_EPISODES, limits.EPISODES)
        swept = len(self.sweep) if self.sweep and self.sweep.per == "episode" else 1
        return len(self.seeds) if self.seeds else self.episodes or swept

    @cached_property
    def setup(self) -> Setup:
        values = {name: getattr(self, name) for name in _SETUP_FIELDS}
        values["bookmarks"] = bool(self.resume)
        if self.collect and self.steps:  # No sample is wanted from beyond, and it may be endless.
            values["max_steps"] = min(self.max_steps or limits.STEPS, self.steps + 1)
        return Setup(**values)

    def reseeded(self, seed: object = None, seeds: object = None) -> JobSpec:
        """The same with other seeds. What they do not bear on is not checked again."""
        other = object.__new__(JobSpec)
        vars(self).setdefault("_shared", {})
        vars(other).update(vars(self), setup=self.setup, code=self.code)
        if seed is not None:
            vars(other)["seed"] = _CHECKS["seed"]("seed", seed)
        if seeds is not None:
            vars(other)["seeds"] = _CHECKS["seeds"]("seeds", seeds)
            other._check_episodes()
        return other

    def derived(self, work_out: Callable[[JobSpec], T]) -> T:
        """`work_out(self)`, which must not depend on seeds. Reseeded copies share the answer."""
        shared: dict[object, T] = vars(self).get("_shared", {})
        if work_out not in shared:
            shared[work_out] = work_out(self)
        return shared[work_out]

    def _check_sweep(self, sweep: Sweep) -> None:
        if self.env_kwargs_json != Setup.env_kwargs_json:
            raise InvalidJobError("env_kwargs: expected either one dict or a sweep, got both")
        if sweep.per == "episode" and self.open_ended:
            raise InvalidJobError("env_kwargs: expected PerEpisode without steps or until_stopped")
        if sweep.per == "episode" and len(sweep) != self.episodes_each:
            expected = f"{self.episodes_each} dicts, one for each episode"
            raise checks.invalid("env_kwargs", expected, len(sweep))

    def _check_listed_seeds(self, seeds: tuple[int, ...]) -> None:
        if not seeds:
            raise checks.invalid("seeds", "at least one seed", [])
        if self.episodes not in (None, len(seeds)):
            raise checks.invalid("episodes", f"{len(seeds)}, the length of seeds", self.episodes)
        if self.seed is not None or self.independent_seeds:
            other = "independent_seeds" if self.seed is None else "seed"
            raise InvalidJobError(f"seeds: expected either seeds or {other}, got both")


_CHECKS: dict[str, Callable[[str, object], object]] = {
    **{one.name: checks.flag for one in fields(JobSpec) if isinstance(one.default, bool)},
    "engine": partial(checks.choice, choices=get_args(EngineName)),
    "max_steps": partial(checks.integer, low=1, high=limits.STEPS),
    "max_batch": partial(checks.integer, low=1, high=limits.BATCH),
    "episode_timeout": partial(checks.positive, high=limits.SECONDS),
    "episodes": partial(checks.integer, low=1, high=limits.EPISODES),
    "seed": partial(checks.integer, low=0, high=limits.SEED),
    "seeds": partial(checks.integers, low=0, high=limits.SEED, most=limits.LISTED_SEEDS),
    "steps": partial(checks.integer, low=1, high=limits.STEPS),
    "actions": partial(checks.choice, choices=get_args(Actions)),
    "epsilon": partial(checks.number, low=0, high=1),
    "wrappers": checked_wrappers,
    "info": info.checked,
    "behaviour": checked_behaviour,
    "stint": partial(checks.integer, low=1, high=limits.STEPS),
    "resume": bookmark.checked,
    "lineages": lineage.checked,
    "failure_fitness": checks.number,
    "pool": checks.name,
    "priority": partial(checks.choice, choices=PRIORITIES),
    "deadline": partial(checks.positive, high=limits.SECONDS),
}


_AN_ENVIRONMENT = "a Gymnasium id such as 'CartPole-v1', or a class or a function that builds one"


def _check_env_id(env: object) -> None:
    if isinstance(env, str) and ":" in env:
        raise checks.invalid(
            "env",
            "an id with no 'module:' part, since a job may not import code "
            "(name the module in env_modules or --env-module)",
            env,
        )
    if not isinstance(env, str) or not re.fullmatch(r"[\w./-]{1,200}", env):
        raise checks.invalid("env", _AN_ENVIRONMENT, env)
