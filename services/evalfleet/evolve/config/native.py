"""Our own config: its keys and defaults, and the run that it describes."""

import json
from collections.abc import Callable
from typing import Any, cast

from evalfleet import MLP, Atari, Fleet, Team
from evalfleet.evolve.cma_es import CMAES
from evalfleet.evolve.config import policies, sections
from evalfleet.evolve.config.sections import Section
from evalfleet.evolve.episodes import Episodes, Racing
from evalfleet.evolve.evolution import MOST_GENERATIONS, Evolution
from evalfleet.evolve.genetic import Trials, TruncationGA
from evalfleet.evolve.genetic.pairing import Pairing
from evalfleet.evolve.mu_lambda import MuPlusLambda
from evalfleet.evolve.optimiser import Optimiser
from evalfleet.evolve.scoring import Scoring
from evalfleet.evolve.strategies import EvolutionStrategies
from evalfleet.spec import checks, limits
from evalfleet.spec.options import JobSpec, Options
from evalfleet.spec.policy import Policy

OPTIMISERS: dict[str, Callable[..., Optimiser]] = {
    "cma-es": CMAES,
    "es": EvolutionStrategies,
    "mu+lambda": MuPlusLambda,
    "ga": TruncationGA,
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
)

_REQUIRED = ("env", "generations", "policy", "optimiser")
_DEFAULTS: Section = {
    "scoring": {},
    "options": {},
    "seed": 0,
    "hall_of_fame": 5,
    "test_episodes": 100,
    "checkpoint_every": None,
}
KEYS = (*_REQUIRED, *_DEFAULTS)


def resolved(document: Section) -> Section:
    """With every default filled in. Raises InvalidJobError for all that needs no environment."""
    given = _DEFAULTS | sections.checked_object("", document, KEYS)
    for key in _REQUIRED:
        if key not in given:
            raise sections.missing(key)
    config = {key: given[key] for key in KEYS}
    checks.integer("generations", config["generations"], 1, MOST_GENERATIONS)
    checks.integer("test_episodes", config["test_episodes"], 1, limits.EPISODES)
    if config["checkpoint_every"] is not None:
        checks.integer("checkpoint_every", config["checkpoint_every"], 1, MOST_GENERATIONS)
    config["policy"] = policies.resolved(config["policy"])
    config["optimiser"] = sections.typed(
        "optimiser", config["optimiser"], OPTIMISERS, without=("num_params", "seed")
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
    config["options"] = sections.checked_object("options", config["options"], OPTIONS)
    build(config, cast(Fleet, _DryRunFleet()))
    return dict(json.loads(json.dumps(config, default=lambda number: number.tolist())))


def build(config: Section, fleet: Fleet) -> Evolution:
    env, options = config["env"], _options(config["env"], config["options"])
    where = {key: options.get(key) for key in ("env_kwargs", "atari", "pool")}

    def size_of(policy: Policy) -> int:
        return fleet.num_params(env, policy, **where)

    policy = policies.build(config["policy"], lambda: size_of(MLP()) - size_of(MLP(bias=False)))
    num_params = _num_params(policy, config["scoring"], size_of)
    kind, arguments = config["optimiser"]["type"], sections.arguments(config["optimiser"])
    with sections.within("optimiser", arguments):
        optimiser = OPTIMISERS[kind](num_params, seed=config["seed"], **arguments)
    kind, arguments = config["scoring"]["type"], sections.arguments(config["scoring"])
    with sections.within("scoring", arguments):
        if kind == "race":
            checks.integer("best", arguments["best"], 1, _candidates(config["optimiser"]))
        needs = {"optimiser": optimiser} if kind == "trials" else {}
        scoring = SCORINGS[kind](fleet, env, policy, options, **needs, **arguments)
    return Evolution(optimiser, scoring, seed=config["seed"], hall_of_fame=config["hall_of_fame"])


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


def _options(env: str, section: Section) -> Section:
    options = dict(section)
    if options.get("atari") is not None:
        arguments = sections.completed("options.atari", options["atari"], Atari)
        with sections.within("options.atari", arguments):
            options["atari"] = Atari(**arguments)
    with sections.within("options", OPTIONS):
        JobSpec.from_options(env, MLP(), cast(Options, options))
    return options


class _DryRunFleet:
    """Takes the fleet's place, so that a config's values are checked before workers start."""

    def num_params(self, env: str, policy: Any, **_: Any) -> int:
        return 2 if getattr(policy, "bias", True) else 1
