import contextlib
import json
import os
import pathlib
from itertools import count

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.evolve import Experiment, checkpoint, plot, run
from tests.support.runs import DUELS, OPTIMISERS, config, contents, log_of, outcome

# Pendulum's returns tell any two candidates apart.
KINDS = {name: config(name, env="Pendulum-v1") for name in OPTIMISERS} | {
    "pairs": DUELS,
    "merged": DUELS | {"scoring": DUELS["scoring"] | {"merged": True}},
}
every_kind = pytest.mark.parametrize("settings", KINDS.values(), ids=KINDS)


class Stop(BaseException):
    pass


@pytest.fixture
def evolve(local_fleet, tmp_path, monkeypatch):
    """Runs a config in a folder, perhaps stopping after a generation. It draws no plot."""
    monkeypatch.setattr(plot, "draw", lambda *_: None)

    def go(settings, name="run", stop_after=None, fleet=local_fleet):
        def watch(line):
            go.watched.append(line.generation)
            if line.generation == stop_after:
                raise Stop

        go.watched = []
        with contextlib.suppress(Stop):
            run(fleet, Experiment(settings), tmp_path / name, watch)
        return tmp_path / name

    return go


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_each_optimiser_solves_cartpole(evolve, local_fleet, optimiser):
    folder = evolve(config(optimiser, generations=40))
    policy, weights, _ = ef.load_model(folder / "best.safetensors")
    unseen = local_fleet.evaluate("CartPole-v1", policy, weights, episodes=100, seed=2024)
    assert log_of(folder)[0]["mean"] < 200
    assert unseen.fitness[0] >= 475


@every_kind
def test_a_run_is_the_same_locally_and_through_the_service(evolve, service_fleet, settings):
    assert outcome(evolve(settings, "a")) == outcome(evolve(settings, "b", fleet=service_fleet))


@every_kind
def test_a_resumed_run_equals_one_never_stopped(evolve, settings):
    settings = settings | {"generations": 8, "checkpoint_every": 3}
    evolve(settings, stop_after=2)
    evolve(settings, stop_after=5)
    assert evolve.watched == [1, 2, 3, 4, 5]
    resumed = evolve(settings)
    assert evolve.watched == [4, 5, 6, 7, 8]
    assert outcome(resumed) == outcome(evolve(settings, "whole"))


def test_a_run_may_die_at_any_change_to_its_folder(evolve, monkeypatch):
    settings = config(env="Pendulum-v1", generations=3, checkpoint_every=1, hall_of_fame=2)
    whole = outcome(evolve(settings, "whole"))
    for fatal in count():
        changes = count()

        def dying(change, changes=changes, fatal=fatal):
            def attempt(path, *arguments, **options):
                if next(changes) >= fatal:
                    raise Stop
                return change(path, *arguments, **options)

            return attempt

        with monkeypatch.context() as patch:
            for name in ("replace", "unlink"):
                patch.setattr(pathlib.Path, name, dying(getattr(pathlib.Path, name)))
            folder = evolve(settings, str(fatal))
        if (folder / "test.json").exists():
            break
        assert outcome(evolve(settings, str(fatal))) == whole
    assert fatal > 12


def test_half_a_line_of_the_log_is_dropped(evolve):
    settings = config(checkpoint_every=1)
    with (evolve(settings, stop_after=2) / "log.jsonl").open("a") as log:
        log.write('{"generation": 3, "be')
    assert outcome(evolve(settings)) == outcome(evolve(settings, "whole"))


def test_a_finished_run_stays_as_it_is_unless_more_generations_are_asked_for(evolve):
    before = contents(evolve(config()))
    assert contents(evolve(config())) == before
    with pytest.raises(ef.ConfigurationError, match="4 generations already, more than the 3"):
        evolve(config(generations=3))
    longer = evolve(config(generations=6, options={"priority": "low"}))
    assert evolve.watched == [5, 6]
    assert outcome(longer) == outcome(evolve(config(generations=6), "whole"))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"seed": 1}, "whose seed is 0, not 1"),
        ({"env": "Acrobot-v1"}, 'whose env is "CartPole-v1"'),
        ({"policy": {"type": "mlp", "hidden": [2]}}, r"whose policy.hidden is \[\], not \[2\]"),
        ({"options": {"max_steps": 9}}, "whose options.max_steps is null, not 9"),
    ],
)
@pytest.mark.parametrize("stop_after", [1, None])
def test_another_run_is_never_overwritten(evolve, change, complaint, stop_after):
    folder = evolve(config(checkpoint_every=10), stop_after=stop_after)
    before = contents(folder)
    with pytest.raises(ef.ConfigurationError, match=f"holds another run, {complaint}"):
        evolve(config(**change))
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["log.jsonl", "notes.txt", "run.json"])
def test_a_folder_that_holds_something_else_is_left_alone(evolve, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(ef.EvalfleetError, match="Choose another"):
        evolve(config(), ".")
    assert contents(tmp_path) == {tmp_path / name: b"{}"}


def test_a_run_that_failed_before_its_first_generation_does_not_hold_the_folder(evolve):
    with pytest.raises(ef.EvaluationError):
        evolve(config(env="test/NanIfPushed-v0"))
    assert len(log_of(evolve(config()))) == 4


@pytest.mark.parametrize(
    ("pattern", "damage", "complaint"),
    [
        ("checkpoint.npz", lambda data: data[:-100], "checkpoint.npz: expected a checkpoint"),
        ("checkpoint.npz", lambda data: data[:900] + b"?" + data[901:], "damaged"),
        ("log.jsonl", lambda data: data[:-1], "expected the 4 generations"),
        ("run.json", lambda data: data.replace(b"1", b"2"), "needs a later evalfleet"),
        ("hall_of_fame/*", lambda data: data[:-1], "hall_of_fame/generation-"),
    ],
)
def test_a_damaged_file_is_named_and_nothing_is_changed(evolve, pattern, damage, complaint):
    folder = evolve(config())
    path = next(folder.glob(pattern))
    path.write_bytes(damage(path.read_bytes()))
    before = contents(folder)
    with pytest.raises(ef.CheckpointError, match=complaint):
        evolve(config(generations=5))
    assert contents(folder) == before


def test_a_checkpoint_keeps_plain_data_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "checkpoint.npz"
    state = {"a": [np.eye(2, dtype=np.float32), b"\0\1", {"b": 2**70}], "c": None, "d": 0.1}
    checkpoint.save(path, state)
    with pytest.raises(ef.InvalidJobError, match="arrays of numbers"):
        checkpoint.save(path, {"a": np.array([os])})
    np.testing.assert_equal(checkpoint.load(path), state)
    assert checkpoint.load(path)["a"][0].dtype == np.float32

    monkeypatch.setattr(checkpoint, "FORMAT_VERSION", 0)
    with pytest.raises(ef.CheckpointError, match="needs a later evalfleet"):
        checkpoint.load(path)
    np.savez(path, format_version=0, state=np.array([{}]))
    with pytest.raises(ef.CheckpointError, match="Object arrays cannot be loaded"):
        checkpoint.load(path)


def test_the_hall_and_the_final_test_hold_what_the_models_score(evolve, local_fleet):
    folder = evolve(config("es", env="Pendulum-v1", hall_of_fame=3, test_episodes=7))
    test = json.loads((folder / "test.json").read_text())
    fitness = {one["name"]: one["fitness"] for one in test["finalists"]}
    assert list(fitness.values()) == sorted(fitness.values(), reverse=True)

    def tested(path):
        policy, weights, _ = ef.load_model(path)
        job = {"episodes": 7, "seed": test["seed"]}
        return local_fleet.evaluate("Pendulum-v1", policy, weights, **job).fitness[0]

    hall = list(folder.glob("hall_of_fame/*"))
    assert len(hall) == 3
    assert fitness == {path.stem: tested(path) for path in hall} | {"centre": fitness["centre"]}
    assert tested(folder / "best.safetensors") == max(fitness.values())
    in_training = max(ef.load_model(path)[2]["fitness"] for path in hall)
    assert in_training == max(line["best"] for line in log_of(folder))


def test_failed_candidates_stay_out_of_the_hall_and_the_log_stays_json(evolve):
    folder = evolve(config(env="test/NanIfPushed-v0", options={"failure_fitness": -np.inf}))
    assert log_of(folder)[0]["mean"] is None
    assert all(0 < ef.load_model(path)[2]["fitness"] <= 0.5 for path in folder.glob("hall*/*"))
