import json
import shutil

import numpy as np
import pytest

import evalfleet as ef
from evalfleet import evolve
from tests.compatibility import FIXTURES, cases
from tests.compatibility.documents import TOLERANCE, differences, read

MODELS, RUNS, PRINTED = FIXTURES / "models", FIXTURES / "evolved", FIXTURES / "printed"


@pytest.mark.parametrize("name", cases.MODELS)
def test_a_model_file_opens_and_keeps_its_digest(fleet, name):
    job = cases.MODELS[name]
    policy, weights, metadata = ef.load_model(MODELS / f"{name}.safetensors")
    assert (policy, metadata) == (job.policy, cases.METADATA)
    np.testing.assert_array_equal(weights, np.float32(job.weights(fleet)[0]), strict=True)
    result = fleet.evaluate(job.env, policy, weights, max_steps=10)
    assert result.weights_digest == read(MODELS / "digests.json")[name]


@pytest.mark.parametrize("name", cases.RUNS)
def test_a_run_resumes_from_its_checkpoint_and_ends_as_it_would_have(fleet, name, tmp_path):
    folder, lines = shutil.copytree(RUNS / name, tmp_path / name), []
    evolve.run(fleet, evolve.Experiment(cases.RUNS[name]), folder, lines.append)
    assert [line.generation for line in lines] == [3, 4]
    expected = read(RUNS / "outcomes.json")[name]
    assert not differences(expected, cases.outcome_of_run(folder), TOLERANCE)


def test_a_finished_run_shows_its_final_test_when_given_its_own_config(fleet, tmp_path):
    folder, lines = shutil.copytree(RUNS / "finished", tmp_path / "run"), []
    test = evolve.run(fleet, evolve.Experiment(folder / "config.json"), folder, lines.append)
    assert (test, lines) == (read(RUNS / "finished/test.json"), [])


@pytest.mark.parametrize("name", cases.COMMANDS)
def test_a_command_still_prints_every_key_of_its_json(name, monkeypatch):
    monkeypatch.chdir(MODELS)
    document = json.loads(cases.printed(*cases.COMMANDS[name], "--json"))
    assert not differences(read(PRINTED / f"{name}.json"), document, TOLERANCE)


def test_a_printed_result_can_be_replayed(monkeypatch):
    monkeypatch.chdir(MODELS)
    seed = read(PRINTED / "info.json")["seeds"][2]
    assert f"seed {seed}" in cases.printed("replay", str(PRINTED / "info.json"), "--episode", "2")
