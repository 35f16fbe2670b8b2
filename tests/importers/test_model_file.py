import json
import os

import numpy as np
import pytest
import safetensors.numpy

import evalfleet as ef
from evalfleet.importers import load_model, save_model

WEIGHTS = np.float32([0.1, -2, 3e-30])


@pytest.fixture
def path(tmp_path):
    save_model(tmp_path / "model.safetensors", ef.MLP(), WEIGHTS, {"step": 1})
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    "policy",
    [
        ef.MLP(),
        ef.MLP((8, 4), "relu", "tanh", bias=False, output_limit=2.0),
        ef.CTRNN(5),
        ef.Gaussian(ef.MLP(), log_std=None),
        ef.Normalized(
            ef.Gaussian(ef.MLP(), log_std=[-1 / 3]), [0.1, 1 / 3], [2 / 3, 1e-12], clip=5
        ),
    ],
    ids=repr,
)
def test_a_model_comes_back_as_it_was_saved(path, policy):
    save_model(path, policy, WEIGHTS, {"step": np.int64(2**60), "note": "früh", "lr": [3e-4]})
    loaded, weights, metadata = load_model(path)
    assert loaded == policy
    assert (weights.dtype, weights.tolist()) == (np.float32, WEIGHTS.tolist())
    assert metadata == {"step": 2**60, "note": "früh", "lr": [3e-4]}


def test_equal_models_are_equal_files(path):
    team, note, files = ef.Team({"ü": ef.MLP()}), {"note": 'früh "\\\x7f\n'}, set()
    for _ in range(5):
        save_model(path, team, WEIGHTS, note)
        files.add(path.read_bytes())
    assert len(files) == 1
    assert load_model(path)[::2] == (team, note)


def test_any_reader_of_safetensors_finds_the_weights_and_the_policy(path):
    save_model(path, ef.MLP(hidden=(16,)), WEIGHTS[None])
    with safetensors.safe_open(path, "numpy") as file:
        np.testing.assert_array_equal(file.get_tensor("weights"), WEIGHTS)
        assert json.loads(file.metadata()["policy"])["mlp"]["hidden"] == [16]


def test_a_save_that_fails_leaves_the_old_file_and_no_other(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ef.CheckpointError, match="cannot write it: No space left"):
        save_model(path, ef.MLP(), 2 * WEIGHTS)
    assert list(path.parent.iterdir()) == [path]
    np.testing.assert_array_equal(load_model(path)[1], WEIGHTS)


def test_a_file_that_is_cut_short_anywhere_is_refused(path):
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ef.CheckpointError, match=r"model\.safetensors: .*cut short"):
            load_model(path)


def test_no_flipped_bit_goes_unnoticed(path):
    whole = path.read_bytes()
    for position, byte in enumerate(whole):
        path.write_bytes(whole[:position] + bytes([byte ^ 1]) + whole[position + 1 :])
        with pytest.raises(ef.CheckpointError):
            load_model(path)


@pytest.mark.parametrize(
    ("header", "complaint"),
    [
        (None, "tensors with no policy"),
        ({"format": "evalfleet", "format_version": "2"}, "needs a later evalfleet.*got '2'"),
    ],
)
def test_a_file_of_another_program_or_a_later_release_is_refused(path, header, complaint):
    safetensors.numpy.save_file({"weights": WEIGHTS}, path, header)
    with pytest.raises(ef.CheckpointError, match=complaint):
        load_model(path)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("mlp", WEIGHTS), "policy: expected"),
        ((ef.MLP(), np.ones((2, 3))), r"weights: expected one candidate.*\(2, 3\)"),
        ((ef.MLP(), [np.nan]), "weights: expected finite"),
        ((ef.MLP(), WEIGHTS, {"when": object()}), "metadata: expected"),
        ((ef.MLP(), WEIGHTS, {1: "one"}), "metadata: expected"),
    ],
)
def test_what_is_no_model_is_not_saved(tmp_path, arguments, complaint):
    with pytest.raises(ef.InvalidJobError, match=complaint):
        save_model(tmp_path / "model.safetensors", *arguments)
    assert not list(tmp_path.iterdir())
