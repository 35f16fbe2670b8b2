"""Our own config: its keys and defaults, and the run that it describes."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, cast

import numpy as np

from evalfleet import MLP, Atari, Behaviour, Fleet, Team
from evalfleet.evolve.cma_es import CMAES, SeparableCMAES
from evalfleet.evolve.config import names, policies, sections
from evalfleet.evolve.config.sections import Section
from evalfleet.evolve.diversity import QualityDiversity
from evalfleet.evolve.episodes import Episodes, Racing
from evalfleet.evolve.evolution import MOST_GENERATIONS, Evolution
from evalfleet.evolve.genetic import Trials, TruncationGA
from evalfleet.evolve.genetic.pairing import Pairing
from evalfleet.evolve.map_elites import CMAMAE, MapElites
from evalfleet.evolve.mu_lambda import MuPlusLambda
from evalfleet.evolve.novelty import Novelty
from evalfleet.evolve.optimiser import Optimiser
from evalfleet.evolve.scoring import Contender, Scoring
from evalfleet.evolve.stop import Stop
from evalfleet.evolve.strategies import EvolutionStrategies
from evalfleet.policies.own import name_of
from evalfleet.spec import checks, limits
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.options import JobSpec, Options
from evalfleet.spec.policy import Policy

OPTIMISERS: dict[str, Callable[..., Optimiser]] = {
    "cma-es": CMAES,
    "sep-cma-es": SeparableCMAES,
    "es": EvolutionStrategies,
    "mu+lambda": MuPlusLambda,
    "ga": TruncationGA,
    "map-elites": MapElites,
    "cma-mae": CMAMAE,
}
SCORINGS: dict[str, Callable[..., Scoring]] = {
    "episodes": Episodes,
    "race": Racing,
    "trials": Trials,
}
# Those of a job that shape an episode or place it. The scoring chooses which episodes run.
OPTIONS = (
    *("env_kwargs", "max_steps", "atari", "actions", "epsilon", "engine", "reuse_envs"),
    *("episode_timeout", "failure_fitness", "max_batch", "pool", "priority"),
    *("wrappers", "reset_options"),
)
_PARTS_OF_SCORING: dict[str, Any] = {"behaviour": Behaviour, "novelty": Novelty}

_REQUIRED = ("env", "generations", "policy", "optimiser")
_DEFAULTS: Section = {
    "scoring": {},
    "options": {},
    "seed": 0,
    "hall_of_fame": 5,
    "test_episodes": 100,
    "checkpoint_every": None,
    "start": None,
    "stop": {},
}
KEYS = (*_REQUIRED, *_DEFAULTS)


def resolved(document: Section) -> Section:
    """With every default filled in. Raises InvalidJobError for all that needs no environment."""
    given = _DEFAULTS | sections.checked_object("", document, KEYS)
    config: Section = {key: given.get(key) for key in KEYS}
    config["stop"] = sections.completed("stop", config["stop"], Stop)
    stop = sections.built("stop", config["stop"], Stop)
    for key in _REQUIRED:
        if config[key] is None and not (key == "generations" and (stop.steps or stop.seconds)):
            raise sections.missing(key)
    if config["generations"] is not None:
        checks.integer("generations", config["generations"], 1, MOST_GENERATIONS)
    config["env"] = names.env_id(config["env"])
    checks.integer("test_episodes", config["test_episodes"], 1, limits.EPISODES)
    if config["checkpoint_every"] is not None:
        checks.integer("checkpoint_every", config["checkpoint_every"], 1, MOST_GENERATIONS)
    config["policy"] = policies.resolved(config["policy"])
    config["optimiser"] = sections.typed(
        "optimiser", config["optimiser"], OPTIMISERS, without=("num_params", "seed", "start")
    )
    is_ga = config["optimiser"]["type"] == "ga"
    config["scoring"] = sections.typed(
        "scoring",
        config["scoring"],
        SCORINGS,
        default="trials" if is_ga else "episodes",
        without=("fleet", "env", "policy", "options", "optimiser"),
    )
    if config["scoring"]["type"] == "trials" and not is_ga:
        raise checks.invalid("scoring.type", "another, since only the GA has trials", "trials")
    for key, part in _PARTS_OF_SCORING.items():
        if (value := config["scoring"].get(key)) is not None:
            value = asdict(value) if isinstance(value, part) else value
            config["scoring"][key] = sections.completed(f"scoring.{key}", value, part)
    options = config["options"] = sections.checked_object("options", config["options"], OPTIONS)
    if options.get("wrappers"):
        options["wrappers"] = names.wrappers(options["wrappers"])
    build(config | {"start": None}, cast(Fleet, _DryRunFleet()))
    _check_together(config)
    return config


def as_json(config: Section) -> Section:
    """What came as an object is only described."""

    def plain(value: Any) -> Any:
        if isinstance(value, Policy):
            return policies.described(value)
        if isinstance(value, Atari):
            return asdict(value)
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else name_of(value)

    start = config["start"] and config["start"].described()
    return dict(json.loads(json.dumps(config | {"start": start}, default=plain)))


def build(config: Section, fleet: Fleet) -> Evolution:
    env, options = config["env"], _options(config["env"], config["options"])
    where = {key: options.get(key) for key in ("env_kwargs", "atari", "wrappers", "pool")}

    def size_of(policy: Policy) -> int:
        return fleet.num_params(env, policy, **where)

    policy = policies.build(config["policy"], lambda: size_of(MLP()) - size_of(MLP(bias=False)))
    num_params = _num_params(policy, config["scoring"], size_of)
    kind, arguments = config["optimiser"]["type"], sections.arguments(config["optimiser"])
    start = config["start"] and config["start"].weights
    with sections.within("optimiser", arguments):
        optimiser = OPTIMISERS[kind](num_params, seed=config["seed"], start=start, **arguments)
    kind, arguments = config["scoring"]["type"], sections.arguments(config["scoring"])
    if isinstance(optimiser, QualityDiversity):
        _check_for_diversity(arguments)
    for key, part in _PARTS_OF_SCORING.items():
        if arguments.get(key):
            arguments[key] = sections.built(f"scoring.{key}", arguments[key], part)
    with sections.within("scoring", arguments):
        if kind == "race":
            checks.integer("best", arguments["best"], 1, _candidates(config["optimiser"]))
        if (novelty := arguments.get("novelty")) and novelty.among:
            checks.integer("novelty.among", novelty.among, 1, _candidates(config["optimiser"]))
        needs = {"optimiser": optimiser} if kind == "trials" else {}
        scoring = SCORINGS[kind](fleet, env, policy, options, **needs, **arguments)
    evolution = Evolution(
        optimiser, scoring, seed=config["seed"], hall_of_fame=config["hall_of_fame"]
    )
    if start is not None and scoring.policy is policy:
        evolution.rivals["start"] = Contender(policy, start)
    return evolution


def _check_together(config: Section) -> None:
    scoring = config["scoring"]
    if config["start"] and scoring.get("normalize_observations"):
        expected = "false with `start`, whose weights were not trained for new statistics"
        raise checks.invalid("scoring.normalize_observations", expected, True)
    novelty, kind = scoring.get("novelty"), OPTIMISERS[config["optimiser"]["type"]]
    has_grid = isinstance(kind, type) and issubclass(kind, QualityDiversity)
    if scoring.get("behaviour") and not novelty and not has_grid:
        raise InvalidJobError("scoring.behaviour: expected it with novelty or a grid, got neither")


def _check_for_diversity(scoring: Section) -> None:
    """An elite's fitness and measures must mean the same in every generation."""
    if not (behaviour := scoring.get("behaviour")):
        raise sections.missing("scoring.behaviour")
    if behaviour["length"] != 1:
        raise checks.invalid("scoring.behaviour.length", "1, for a grid", behaviour["length"])
    for key in ("novelty", "efficiency_weight", "normalize_observations"):
        if scoring[key]:
            raise checks.invalid(f"scoring.{key}", "none, with a grid of elites", scoring[key])


def _candidates(optimiser: Section) -> int:
    """In a generation."""
    return int(optimiser.get("population") or optimiser["parents"] + optimiser["children"])


def _num_params(
    policy: Policy, scoring: Section, size_of: Callable[[Policy], int]
) -> int | dict[str, int]:
    """A row's length, or one for each population."""
    with sections.within("scoring", scoring):
        pairing = Pairing(policy, scoring.get("agents", ()), scoring.get("merged", False))
    sizes = {agent: size_of(Team({agent: policy})) for agent in pairing.agents}
    if not pairing.merged:
        return sizes or size_of(policy)
    if len({*sizes.values()}) > 1:
        raise checks.invalid("scoring.merged", "two roles whose rows are equally long", sizes)
    return sizes[pairing.agents[0]]


def _options(env: Any, section: Section) -> Section:
    options = dict(section)
    if not isinstance(options.get("atari"), Atari | None):
        arguments = sections.completed("options.atari", options["atari"], Atari)
        options["atari"] = sections.built("options.atari", arguments, Atari)
    with sections.within("options", OPTIONS):
        if callable(env):  # Its arguments may be anything.
            JobSpec.from_options(name_of(env), MLP(), cast(Options, options | {"env_kwargs": None}))
        elif JobSpec.from_options(env, MLP(), cast(Options, options)).sweep:
            raise checks.invalid("env_kwargs", "one dict", options["env_kwargs"])
    return options


class _DryRunFleet:
    """Takes the fleet's place, so that a config's values are checked before workers start."""

    def num_params(self, env: str, policy: Any, **_: Any) -> int:
        return 2 if getattr(policy, "bias", True) else 1
