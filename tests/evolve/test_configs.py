import copy
import inspect
import json
import re

import pytest

import evalfleet as ef
from evalfleet.evolve import Experiment
from evalfleet.evolve.config import native, policies
from tests.support.cluster import ROOT
from tests.support.runs import DUELS, config
from tests.support.shared import shared_file

BRAIN = {
    "number_neurons": 3,
    "delta_t": 0.1,
    "optimize_state_boundaries": "global",
    "optimize_y0": True,
    "set_principle_diagonal_elements_of_W_negative": False,
}
TOP = {"environment": "Pendulum-v1", "number_generations": 2}
NESTED = TOP | {
    "optimizer": {"type": "CMA_ES", "population_size": 6, "sigma": 0.5},
    "brain": {"type": "CTRNN"} | BRAIN,
    "episode_runner": {},
}
FLAT = TOP | BRAIN | {"population_size": 6, "sigma": 0.5}
FLAT |= {"trainer_type": "CMA_ES", "neural_network_type": "CTRNN"}
RACE_FOR_81 = {"type": "race", "best": 81, "episodes": 4}
OURS = config()
MU_ES = {"type": "MU_ES", "mu": 4, "lambda_": 9, "mutpb": 0.7, "initial_gene_range": 2}
MU_LAMBDA = {"mu": 0.5, "lambda": 2.0, "mutpb": 0.7, "initial_gene_range": 2, "tournsize": 3}
FEED_FORWARD = {"type": "FeedForward_NumPy", "hidden_layers": [4, 2], "non_linearity": "tanh"}
GRID = {"type": "map-elites", "cells": [4], "ranges": [[0, 1]]}
ABSENT = object()


def edited(base, changes):
    """With values at dotted paths set or removed."""
    result = copy.deepcopy(base)
    for path, value in changes.items():
        *sections, key = path.split(".")
        place = result
        for section in sections:
            place = place.setdefault(section, {})
        place[key] = copy.copy(value)
        if value is ABSENT:
            del place[key]
    return result


@pytest.mark.parametrize(("dialect", "independent"), [("flat", False), ("nested", True)])
def test_the_reference_configs_mean_the_hopper_experiment(dialect, independent, local_fleet):
    path = shared_file(f"reference/configs/hopper-{dialect}.json")
    with pytest.raises(ef.ConfigurationError, match=r"environment: .*'Hopper-v5'.* --env"):
        Experiment(path).start(local_fleet)
    experiment = Experiment(path, env="Hopper-v5")
    evolution = experiment.start(local_fleet)
    assert evolution.scoring.policy == ef.CTRNN(10, initial_state=True, negative_diagonal=True)
    assert evolution.optimiser.ask().shape == (200, 250)
    assert evolution.optimiser.ask().std() == pytest.approx(1, abs=0.02)
    assert experiment.generations == 1500
    assert experiment.config["scoring"]["independent_seeds"] == independent


def test_both_dialects_and_the_resolved_config_mean_the_same():
    later = {"mu": 2, "hof_size": 3, "checkpoint_frequency": 4, "fix_seed_for_generation": False}
    runner = {"number_fitness_runs": 5, "max_steps_per_run": 6, "max_steps_penalty": -7}
    runner |= {"reuse_env": False}
    mask = {"w_mask": "logarithmic", "w_mask_param": 2}
    nested = NESTED | {"random_seed": 8, "episode_runner": runner}
    nested |= {"optimizer": NESTED["optimizer"] | later, "brain": NESTED["brain"] | mask}
    resolved = Experiment(nested).config
    flat = FLAT | later | runner | mask | {"random_seed_for_environment": 8}
    assert resolved == Experiment(flat).config == Experiment(resolved).config
    assert resolved.pop("policy")["w_mask"] == {"kind": "logarithmic", "param": 2, "seed": 0}
    assert resolved == {
        "env": "Pendulum-v1",
        "generations": 2,
        "optimiser": {"type": "cma-es", "population": 6, "sigma": 0.5, "parents": 2},
        "scoring": {
            "type": "episodes",
            "episodes": 5,
            "independent_seeds": True,
            "max_steps_penalty": -7,
            "normalize_observations": False,
            "behaviour": None,
            "novelty": None,
            "efficiency_weight": 0,
        },
        "options": {"reuse_envs": False, "max_steps": 6},
        "seed": 8,
        "hall_of_fame": 3,
        "test_episodes": 100,
        "checkpoint_every": 4,
        "start": None,
        "stop": {"fitness": None, "steps": None, "seconds": None},
    }


def test_both_forms_of_mu_plus_lambda():
    meant = {"type": "mu+lambda", "mutation": 0.7, "initial_range": 2}
    meant |= {"extra_parents": 0, "per_gene": False}
    nested = Experiment(NESTED | {"optimizer": MU_ES})
    assert nested.config["optimiser"] == meant | {"parents": 4, "children": 9, "tournament": 0}
    older = MU_LAMBDA | {"mutation_Gaussian_sigma_1": 5}
    flat = Experiment(FLAT | {"trainer_type": "MU_LAMBDA", "MU_LAMBDA_parameters": older})
    assert flat.config["optimiser"] == meant | {"parents": 3, "children": 12, "tournament": 3}
    assert flat.ignored == ["sigma", "MU_LAMBDA_parameters.mutation_Gaussian_sigma_1"]
    assert flat.notes


@pytest.mark.parametrize(
    ("base", "changes", "policy", "differs"),
    [
        (
            NESTED,
            {"brain": FEED_FORWARD},
            ef.Chain([ef.Dense(None, "tanh", hidden=(4, 2), bias=False)]),
            False,
        ),
        (
            NESTED,
            {"brain": FEED_FORWARD, "brain.non_linearity": "relu", "brain.hidden_layers": [[5]]},
            ef.Chain([ef.Dense(None, "relu", hidden=[5], bias=False)]),
            False,
        ),
        (
            NESTED,
            {"brain": {"type": "LSTM_PyTorch", "hidden_size": 4, "num_layers": 2}},
            ef.Chain([ef.Recurrent("lstm", 4, layers=2, bias=False), ef.Dense(bias=False)]),
            False,
        ),
        (
            NESTED,
            {
                "environment": "Acrobot-v1",
                "brain": {"type": "LSTM_NumPy", "lstm_num_layers": 2, "use_bias": True},
                "brain.normalize_input": True,
                "brain.normalize_input_target": 5,
            },
            ef.Chain([ef.Rescale(5), ef.Recurrent("lstm", layers=2)]),
            False,
        ),
        (
            NESTED,
            {"brain.optimize_y0": ABSENT, "brain.optimize_initial_neuron_state": True},
            ef.CTRNN(3, delta_t=0.1, bounds="global", initial_state=True),
            False,
        ),
        (
            FLAT,
            {"neural_network_type": "LNN", "number_neurons_layer1": 4, "number_neurons_layer2": 2},
            ef.MLP((4, 2), "relu", bias=False),
            False,
        ),
        (
            OURS,
            {"policy": {"type": "ctrnn", "neurons": 2, "v_mask": {"kind": "random", "param": 1}}},
            ef.CTRNN(2, v_mask=ef.Mask("random", 1)),
            False,
        ),
        (OURS, {"policy": {"type": "gru", "hidden": 2}}, ef.GRU(2), False),
        (
            OURS,
            {
                "policy": {
                    "type": "chain",
                    "stages": [{"type": "dense", "size": 2}, {"type": "ctrnn", "neurons": 2}],
                }
            },
            ef.Chain([ef.Dense(2), ef.CTRNN(2)]),
            False,
        ),
        (
            NESTED,
            {"brain.v_mask": "random", "brain.v_mask_param": 2},
            ef.CTRNN(
                3, delta_t=0.1, bounds="global", initial_state=True, v_mask=ef.Mask("random", 1)
            ),
            True,
        ),
    ],
)
def test_each_brain_becomes_its_policy_and_runs(base, changes, policy, differs, local_fleet):
    experiment = Experiment(edited(base, changes))
    evolution = experiment.start(local_fleet)
    assert evolution.scoring.policy == policy
    assert bool(experiment.notes) == differs
    assert evolution.step().steps > 0


def test_keys_with_no_effect_are_listed_once_each():
    idle = {
        "use_worker_processes": True,
        "optimizer.efficiency_weight": 0.0,
        "episode_runner.keep_env_seed_fixed_during_generation": False,
        "episode_runner.max_steps_penalty": -5,
        "brain.clipping_range_min": -1,
        "brain.v_mask_param": 4,
    }
    experiment = Experiment(edited(NESTED, idle | {"optimizer.fix_seed_for_generation": True}))
    assert sorted(experiment.ignored) == sorted(idle)
    assert experiment.config == Experiment(NESTED).config
    assert Experiment(NESTED).ignored == Experiment(FLAT).ignored == Experiment(OURS).ignored == []


@pytest.mark.parametrize(
    ("base", "changes", "complaint"),
    [
        (
            NESTED,
            {"number_generation": 3},
            "'number_generation'. Did you mean 'number_generations'",
        ),
        (NESTED, {"optimizer.sigmaa": 3}, "unknown optimizer key 'sigmaa'"),
        (NESTED, {"optimizer.mutpb": 0.5}, "unknown optimizer key 'mutpb'"),
        (NESTED, {"brain.neurons": 3}, "unknown brain key 'neurons'"),
        (NESTED, {"episode_runner.runs": 3}, "unknown episode_runner key 'runs'"),
        (NESTED, {"optimizer": ABSENT}, "optimizer: expected a value, got none"),
        (NESTED, {"environment": ABSENT}, "environment: expected a value, got none"),
        (NESTED, {"brain.delta_t": ABSENT}, "brain.delta_t: expected a value"),
        (NESTED, {"brain": 1}, "brain: expected an object, got 1"),
        (NESTED, {"number_generations": 0}, "number_generations: expected an integer from 1"),
        (NESTED, {"random_seed": None}, "random_seed: expected an integer from 0"),
        (NESTED, {"optimizer.sigma": 0}, "optimizer.sigma: expected a number above 0"),
        (NESTED, {"optimizer.population_size": 6.5}, "optimizer.population_size: expected"),
        (NESTED, {"optimizer.mu": 7}, "optimizer.mu: expected an integer from 1 to 6, got 7"),
        (NESTED, {"optimizer.hof_size": 0}, "optimizer.hof_size: expected"),
        (NESTED, {"optimizer": MU_ES, "optimizer.mutpb": 2}, "optimizer.mutpb: expected"),
        (NESTED, {"brain.number_neurons": -1}, "brain.number_neurons: expected"),
        (NESTED, {"brain.optimize_initial_neuron_state": True}, "optimize_y0: expected either"),
        (NESTED, {"brain": FEED_FORWARD, "brain.hidden_layers": [0]}, "brain.hidden_layers[0]: "),
        (NESTED, {"episode_runner.number_fitness_runs": 0}, "runner.number_fitness_runs: expected"),
        (NESTED, {"episode_runner.reuse_env": "no"}, "episode_runner.reuse_env: expected True"),
        (NESTED, {"brain.type": "HyperBrain"}, "got 'hyperbrain'"),
        (NESTED, {"episode_runner.type": "Memory"}, "got 'memory'"),
        (NESTED, {"optimizer.novelty": {"k": 1}}, "unknown optimizer.novelty key 'k'"),
        (NESTED, {"optimizer.efficiency_weight": -1}, "optimizer.efficiency_weight: expected"),
        (NESTED, {"optimizer": MU_ES, "optimizer.extra_from_hof": 5}, "extra_from_hof: expected"),
        (NESTED, {"brain": FEED_FORWARD, "brain.indirect_encoding": True}, "is not supported"),
        (NESTED, {"brain": FEED_FORWARD, "brain.normalize_input": True}, "input_target: expected"),
        (NESTED, {"brain.v_mask_param": float("nan")}, "v_mask_param: expected a finite number"),
        (FLAT, {"sigmas": 1}, "unknown key 'sigmas'. Did you mean 'sigma'?"),
        (FLAT, {"MU_LAMBDA_parameters.lamda": 1}, "unknown MU_LAMBDA_parameters key 'lamda'"),
        (FLAT, {"population_size": 1}, "population_size: expected an integer from 3"),
        (FLAT, {"delta_t": None}, "delta_t: expected a value"),
        (FLAT, {"trainer_type": "NEAT"}, "trainer_type: expected one of"),
        (OURS, {"optimiser": ABSENT, "optimizer": {}}, "Did you mean 'optimiser'?"),
        (OURS, {"optimiser.type": ABSENT}, "optimiser.type: expected one of 'cma-es'"),
        (OURS, {"optimiser.seed": 1}, "unknown optimiser key 'seed'"),
        (OURS, {"optimiser.sigma": float("nan")}, "optimiser.sigma: expected a number above 0"),
        (OURS, {"policy": {"type": "lstm"}}, "policy.hidden: expected a value, got none"),
        (OURS, {"policy.activation": "swish"}, "policy.activation: expected one of"),
        (OURS, {"policy": {"type": "ctrnn", "neurons": 2, "w_mask": "dense"}}, "policy.w_mask: "),
        (OURS, {"scoring.type": "race"}, "scoring.best: expected a value"),
        (OURS, {"scoring": {"type": "race", "best": 999, "episodes": 4}}, "scoring.best: expected"),
        (OURS, {"optimiser": {"type": "mu+lambda"}, "scoring": RACE_FOR_81}, "1 to 80, got 81"),
        (OURS, {"scoring.max_steps_penalty": -1}, "max_steps_penalty: expected 0, with no max_st"),
        (OURS, {"scoring.type": "trials"}, "scoring.type: expected another, since only the GA"),
        (DUELS, {"scoring.agents": "left"}, "scoring.agents: expected the names"),
        (DUELS, {"scoring.steps": ABSENT}, "scoring.steps: expected a number, to transfer"),
        (DUELS, {"optimiser.population": 5}, "optimiser.population: expected an even number"),
        (OURS, {"optimiser.sigma": "NaN"}, "optimiser.sigma: expected a number above 0"),
        (OURS, {"optimiser.population": "1,000"}, "optimiser.population: expected an integer"),
        (OURS, {"generations": None}, "generations: expected a value"),
        (OURS, {"stop.steps": 0}, "stop.steps: expected an integer from 1"),
        (OURS, {"start": "absent.safetensors"}, "start: "),
        (OURS, {"policy": print}, "policy: expected one that takes weights"),
        (OURS, {"scoring.novelty.distance": "l1"}, "scoring.novelty.distance: expected one of"),
        (OURS, {"scoring.behaviour.interval": 0}, "scoring.behaviour.interval: expected"),
        (OURS, {"optimiser": GRID}, "scoring.behaviour: expected a value"),
        (OURS, {"optimiser": GRID | {"ranges": [[1, 1]]}}, "optimiser.ranges[0]: expected"),
        (OURS, {"policy": {"type": "chain", "stages": [{"type": "conv"}]}}, "stages[0].channels: "),
        (OURS, {"options.episodes": 3}, "unknown options key 'episodes'"),
        (OURS, {"options.max_steps": 0}, "options.max_steps: expected"),
        (OURS, {"options.atari.frame_skip": 0}, "options.atari.frame_skip: expected"),
        (OURS, {"env": "os:system"}, "env: expected an id with no 'module:' part"),
    ],
)
def test_a_bad_key_is_named_as_the_user_wrote_it(base, changes, complaint):
    with pytest.raises(ef.ConfigurationError, match=re.escape(complaint)):
        Experiment(edited(base, changes))


def test_the_command_line_may_supply_what_the_config_leaves_out():
    bare = edited(FLAT, {"environment": ABSENT, "number_generations": ABSENT})
    assert Experiment(bare, env="Pendulum-v1", generations=2).config == Experiment(FLAT).config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_way_a_file_is_saved_changes_nothing(tmp_path, encoding, newline):
    path, text = tmp_path / "config.json", json.dumps(NESTED, indent=2)
    path.write_text(text, encoding, newline=newline)
    assert Experiment(path).config == Experiment(NESTED).config
    path.write_text(text.replace(": 6,", ": 6"), encoding, newline=newline)
    with pytest.raises(ef.ConfigurationError, match=r"config.json: line 7, column 5: broken JSON"):
        Experiment(path)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "got an empty file"),
        (b'{"seed": 1, " Seed": 2}', r"seed: expected one value, got \[1, 2\]"),
        (b"[]", "config: expected an object"),
        (b'{"env": "\xe9"}', "expected JSON in UTF-8"),
        (b'{"seed": 1, "seed": 2}', r"seed: expected one value, got \[1, 2\]"),
    ],
)
def test_a_file_that_is_no_config(tmp_path, content, complaint):
    (tmp_path / "config.json").write_bytes(content)
    with pytest.raises(ef.ConfigurationError, match=complaint):
        Experiment(tmp_path / "config.json")


def retyped(value, key, text, number):
    if isinstance(value, dict):
        return {key(name): retyped(item, key, text, number) for name, item in value.items()}
    if isinstance(value, list):
        return [retyped(item, key, text, number) for item in value]
    return text(value) if isinstance(value, str) else number(value) if type(value) is int else value


def same(value):
    return value


@pytest.mark.parametrize("clean", [NESTED, NESTED | {"brain": FEED_FORWARD}, FLAT, OURS])
@pytest.mark.parametrize(
    "ways",
    [
        (str.upper, str.upper, same),
        (str.lower, str.lower, float),
        (" {} ".format, " {}\t".format, str),
        (same, same, "{}.0 ".format),
    ],
)
def test_a_config_as_people_type_it_means_the_same(tmp_path, clean, ways):
    text = json.dumps(retyped(clean, *ways), indent=2)
    (path := tmp_path / "config.json").write_text(f"// Mine\n{text[:-2]}, /* Done */\n}}")
    assert json.dumps(Experiment(path).config) == json.dumps(Experiment(clean).config)


def test_the_users_own_data_stays_as_it_is_written():
    options = {"env_kwargs": {"Size": "40", "g": 9.0}, "wrappers": [" timefeature"], "pool": "1"}
    read = Experiment(config(options=options)).config["options"]
    assert json.dumps(read) == json.dumps(options | {"wrappers": ["TimeFeature"]})


def test_the_experiments_page_has_every_key_with_its_default():
    page = (ROOT / "docs/reference/experiments.md").read_text()
    Experiment(json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1]))
    names = [*native.KEYS, *native.OPTIONS, *native.OPTIMISERS, *native.SCORINGS, *policies.TYPES]
    assert [name for name in names if f"`{name}`" not in page] == []
    for kind in [*native.OPTIMISERS.values(), *native.SCORINGS.values()]:
        for key, parameter in inspect.signature(kind).parameters.items():
            if parameter.kind == parameter.KEYWORD_ONLY:
                is_number = type(parameter.default) in (int, float)
                assert (f"`{key}` | {parameter.default} |" if is_number else f"`{key}`") in page
