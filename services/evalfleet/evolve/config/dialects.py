"""The flat and the nested config of NeuroEvolution-CTRNN."""

from evalfleet.evolve.config import brains, environments, selection
from evalfleet.evolve.config.translation import Keys, Translation, lacking
from evalfleet.spec import checks, limits

_OLD_SHARED_SEED, _SHARED_SEED = "keep_env_seed_fixed_during_generation", "fix_seed_for_generation"
_SEARCH = ("hof_size", "checkpoint_frequency", "novelty", "efficiency_weight", _SHARED_SEED)
_RUNNER = (
    *("number_fitness_runs", "max_steps_per_run", "max_steps_penalty", "reuse_env"),
    *("use_autoencoder", "environment_attributes", "novelty", _OLD_SHARED_SEED),
)
_CMA_ES = ("population_size", "sigma", "mu")
_MU_ES = (
    *("mu", "lambda_", "initial_gene_range", "mutpb", "tournsize"),
    *("extra_from_hof", "strategy_parameter_per_gene"),
)
_MU_LAMBDA = (
    *("mu", "lambda", "initial_gene_range", "mutpb", "tournsize", "elitist_ratio"),
    *("include_parents_in_next_generation", "mate", "mate_indpb_1", "mate_indpb_2"),
    "mutation_Gaussian_dynamic_prob",
    *(
        f"mutation_Gaussian_{quantity}_{which}"
        for quantity in ("sigma", "indpb")
        for which in (1, 2, 3, "base", "factor")
    ),
)
_TOP = ("environment", "number_generations", "random_seed")

NESTED_KEYS = (*_TOP, "optimizer", "brain", "episode_runner", "use_worker_processes", "novelty")
FLAT_KEYS = (
    *(*_TOP, *_SEARCH, *_RUNNER, *_CMA_ES, *brains.CTRNN_KEYS),
    *("neural_network_type", "trainer_type", "random_seed_for_environment"),
    *("use_original_cma_trainer", "MU_LAMBDA_parameters"),
    *("number_neurons_layer1", "number_neurons_layer2", "use_biases"),
    *("indirect_encoding", "cppn_hidden_size1", "cppn_hidden_size2"),
)
SPELLINGS = {key.lower(): key for key in (*FLAT_KEYS, *_MU_LAMBDA)}


def nested(top: Keys, ours: Translation) -> None:
    top.allow(NESTED_KEYS)
    search, runner = top.inner("optimizer"), top.inner("episode_runner", {})
    kind = search.choice("type", ("CMA_ES", "MU_ES"))
    search.allow(("type", *_SEARCH, *(_CMA_ES if kind == "CMA_ES" else _MU_ES)))
    runner.choice("type", ["Standard"], "Standard")
    runner.allow(("type", *_RUNNER))
    ours.copy("seed", top, "random_seed", 0)
    (_cma_es if kind == "CMA_ES" else _mu_es)(search, ours)
    brains.nested(top.inner("brain"), ours)
    _rest(top, search, runner, ours)


def flat(top: Keys, ours: Translation) -> None:
    top.allow(dict.fromkeys(FLAT_KEYS))
    if "MU_LAMBDA_parameters" in top:
        Keys("MU_LAMBDA_parameters", top.values["MU_LAMBDA_parameters"]).allow(_MU_LAMBDA)
    ours.copy("seed", top, top.either("random_seed_for_environment", "random_seed"), 0)
    trainers = {"CMA_ES": _cma_es, "MU_LAMBDA": _mu_lambda}
    trainers[top.choice("trainer_type", trainers)](top, ours)
    networks = {"CTRNN": brains.ctrnn, "LNN": brains.two_layers}
    networks[top.choice("neural_network_type", networks)](top, ours)
    _rest(top, top, top, ours)


def _cma_es(search: Keys, ours: Translation) -> None:
    ours.put("optimiser.type", "cma-es")
    ours.copy("optimiser.population", search, "population_size")
    ours.copy("optimiser.sigma", search, "sigma")
    ours.put("optimiser.parents", _count_or_none(search, "mu"), search.path("mu"))


def _mu_es(search: Keys, ours: Translation) -> None:
    ours.copy("optimiser.extra_parents", search, "extra_from_hof", 0)
    ours.copy("optimiser.per_gene", search, "strategy_parameter_per_gene", False)
    ours.copy("optimiser.parents", search, "mu")
    ours.copy("optimiser.children", search, "lambda_")
    _breeding(search, ours)


def _mu_lambda(top: Keys, ours: Translation) -> None:
    """The older form, whose μ and λ are shares of a population."""
    search = top.inner("MU_LAMBDA_parameters")
    size = checks.integer("population_size", top.take("population_size"), 1, limits.CANDIDATES)
    for path, key in (("optimiser.parents", "mu"), ("optimiser.children", "lambda")):
        share = checks.positive(search.path(key), search.take(key), limits.CANDIDATES)
        ours.put(path, int(size * share), f"{search.path(key)} times population_size")
    key = "include_parents_in_next_generation"
    if not checks.flag(search.path(key), search.take(key, True)):
        raise lacking(search.path(key), "selection among the children alone")
    search.refuse("elitist_ratio", "keeping an elite beside the tournament")
    _breeding(search, ours)
    ours.notes.append("Mutations adapt their own size and rate here, as in MU_ES.")


def _breeding(search: Keys, ours: Translation) -> None:
    ours.put("optimiser.type", "mu+lambda")
    ours.copy("optimiser.initial_range", search, "initial_gene_range")
    ours.copy("optimiser.mutation", search, "mutpb")
    ours.copy("optimiser.tournament", search, "tournsize", 0)


def _rest(top: Keys, search: Keys, runner: Keys, ours: Translation) -> None:
    if runner.values.get("use_autoencoder"):
        ours.lacks(runner.path("use_autoencoder"), "an autoencoder")
    environments.translate(top.take("environment"), runner, ours)
    selection.translate(top, search, runner, ours)
    ours.copy("generations", top, "number_generations", None)  # The command line may give it.
    ours.copy("hall_of_fame", search, "hof_size", 5)
    key = "checkpoint_frequency"
    ours.put("checkpoint_every", _count_or_none(search, key), search.path(key))

    ours.copy("scoring.episodes", runner, "number_fitness_runs", 1)
    keys, key = (search, _SHARED_SEED) if _SHARED_SEED in search else (runner, _OLD_SHARED_SEED)
    ours.put("scoring.independent_seeds", not checks.flag(keys.path(key), keys.take(key, True)))
    if not checks.flag(runner.path("reuse_env"), runner.take("reuse_env", True)):
        ours.put("options.reuse_envs", False)
    if max_steps := _count_or_none(runner, "max_steps_per_run"):
        ours.put("options.max_steps", max_steps)
        key = "max_steps_penalty"
        ours.copy("scoring.max_steps_penalty", runner, key, 0.0)
        if checks.number(runner.path(key), runner.take(key, 0.0)) > 0:
            ours.notes.append(f"{key} is added to the return, so a positive one is a reward.")


def _count_or_none(keys: Keys, key: str) -> int | None:
    """They write 0 for none."""
    return checks.integer(keys.path(key), keys.take(key, 0), 0, limits.STEPS) or None
