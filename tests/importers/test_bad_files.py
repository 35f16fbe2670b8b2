import base64
import contextlib
import io
import json
import os
import pickle
import random
import sys
import zipfile

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

import evalfleet as ef
from evalfleet.importers import load_sb3, torch_file
from tests.importers.agents import agent, rewrite, rewrite_tensors, save


class Trap:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.fixture
def trap(tmp_path):
    trap = Trap(tmp_path / "sprung")
    yield trap
    assert not trap.path.exists()
    pickle.loads(pickle.dumps(trap))
    assert trap.path.exists()


@pytest.fixture
def files(tmp_path):
    return save(agent(PPO, normalize={}, policy_kwargs={"net_arch": [2, 2]}), tmp_path)


@pytest.mark.parametrize("protocol", range(6))
def test_hostile_statistics_are_refused_without_running(files, trap, protocol):
    files[1].write_bytes(pickle.dumps(trap, protocol))
    with pytest.raises(ef.CheckpointError, match=r"vecnormalize.pkl: refused.*posix.mkdir"):
        load_sb3(*files)


def test_a_trap_inside_good_statistics_is_refused_without_running(files, trap):
    statistics = pickle.loads(files[1].read_bytes())
    vars(statistics).update(venv=None, class_attributes={}, returns=None, old_obs=np.array([trap]))
    statistics.save(files[1])
    with pytest.raises(ef.CheckpointError, match=r"refused.*posix.mkdir"):
        load_sb3(*files)


@pytest.mark.parametrize("zipped", [True, False])
def test_hostile_tensors_are_refused_without_running(files, trap, zipped):
    rewrite_tensors(files[0], lambda s: s | {"x": trap}, _use_new_zipfile_serialization=zipped)
    with pytest.raises(ef.CheckpointError, match=r"model.zip: refused.*posix.mkdir"):
        load_sb3(*files)


def test_the_serialized_fields_are_never_loaded(files, trap):
    def poison(text):
        data = json.loads(text)
        for value in data.values():
            if isinstance(value, dict) and ":serialized:" in value:
                value[":serialized:"] = base64.b64encode(pickle.dumps(trap)).decode()
        return json.dumps(data)

    policy, _ = load_sb3(*files)
    rewrite(files[0], "data", poison)
    assert load_sb3(*files)[0] == policy


def test_even_an_expected_name_is_not_imported(files, monkeypatch):
    monkeypatch.delitem(sys.modules, "numpy.random.tests", raising=False)
    files[1].write_bytes(b"\x80\x03cnumpy.random.tests\nanything\n)R.")
    with pytest.raises(ef.CheckpointError, match="got another pickle"):
        load_sb3(*files)
    assert "numpy.random.tests" not in sys.modules


@pytest.mark.parametrize(
    "bomb",
    [
        b"\x80\x04Nr\xff\xff\xff\xff.",
        b"\x80\x05\x96" + (2**40).to_bytes(8, "little"),
        b"\x80\x04})" + b"\x85" * 200_000 + b"Ns.",
        b"\x80\x04})" + b"q\x00h\x00\x86" * 100 + b"Ns.",
    ],
    ids=["memo", "length", "deep key", "doubling key"],
)
def test_a_pickle_cannot_exhaust_the_memory_or_the_stack(files, bomb):
    files[1].write_bytes(bomb)
    with pytest.raises(ef.CheckpointError):
        load_sb3(*files)


def test_a_tensor_cannot_claim_more_than_its_storage(files):
    vast = torch.zeros(1).expand(50_000, 50_000)
    rewrite_tensors(files[0], lambda state: state | {"action_net.weight": vast})
    with pytest.raises(ef.CheckpointError, match="larger than its storage"):
        load_sb3(*files)


def test_an_archive_cannot_unpack_to_any_size(files, monkeypatch):
    monkeypatch.setattr(torch_file, "MOST_BYTES", 1_000)
    with pytest.raises(ef.CheckpointError, match="data: expected at most 1,000 bytes"):
        load_sb3(*files)


@pytest.mark.parametrize("which", [0, 1], ids=["model", "statistics"])
def test_a_file_that_is_cut_short_anywhere_is_refused_by_name(files, which):
    whole = files[which].read_bytes()
    for size in (*range(0, len(whole), len(whole) // 50), len(whole) - 1):
        files[which].write_bytes(whole[:size])
        with pytest.raises(ef.CheckpointError, match=f"{files[which].name}: expected .* cut short"):
            load_sb3(*files)


def test_old_tensors_that_are_cut_short_are_refused(files):
    rewrite_tensors(files[0], _use_new_zipfile_serialization=False)
    rewrite(files[0], "policy.pth", lambda contents: contents[:-4])
    with pytest.raises(ef.CheckpointError, match="cut short"):
        load_sb3(*files)


def mangled(contents, rng):
    changed = bytearray(contents)
    changed[rng.randrange(len(changed))] = rng.randrange(256)
    return bytes(changed)


def test_a_changed_byte_in_the_archive_never_changes_the_agent(files):
    whole, (policy, weights), rng = files[0].read_bytes(), load_sb3(*files), random.Random(0)
    refused = 0
    for _ in range(300):
        files[0].write_bytes(mangled(whole, rng))
        try:
            loaded = load_sb3(*files)
        except ef.CheckpointError:
            refused += 1
        else:
            assert (loaded[0], loaded[1].tolist()) == (policy, weights.tolist())
    assert refused > 100


@pytest.mark.parametrize("part", ["data", "policy.pth", "statistics"])
def test_a_changed_byte_where_no_checksum_guards_raises_no_other_error(files, part):
    rewrite_tensors(files[0], _use_new_zipfile_serialization=False)
    wholes, rng, loaded = [file.read_bytes() for file in files], random.Random(0), 0
    for _ in range(300):
        if part == "statistics":
            files[1].write_bytes(mangled(wholes[1], rng))
        else:
            files[0].write_bytes(wholes[0])
            rewrite(files[0], part, lambda contents: mangled(contents, rng))
        with contextlib.suppress(ef.CheckpointError):
            load_sb3(*files)
            loaded += 1
    assert loaded < 300


def without(*prefixes):
    return lambda state: {k: v for k, v in state.items() if not k.startswith(prefixes)}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (without("action_net"), "expected a tensor 'action_net.weight'"),
        (without("mlp_extractor.policy_net.0"), "a tensor 'mlp_extractor.policy_net.2.weight'"),
        (without("action_net.bias"), "layers that fit"),
        (lambda state: state | {"action_net.weight": torch.ones(3, 9)}, r"fit.*\(3, 9\)"),
        (lambda state: state | {"action_net.bias": torch.ones(3) * np.nan}, "finite.*got nan"),
        (lambda state: state | {"norm.weight": torch.ones(3)}, "a tensor 'norm.weight'"),
        (lambda state: {k: v.bfloat16() for k, v in state.items()}, "BFloat16Storage"),
    ],
)
def test_tensors_that_are_no_such_network_are_refused(files, change, complaint):
    rewrite_tensors(files[0], change)
    with pytest.raises(ef.CheckpointError, match=complaint):
        load_sb3(*files)


def zipped_again():
    with zipfile.ZipFile(contents := io.BytesIO(), "w") as archive:
        archive.writestr("model/data", "{}")
    return contents.getvalue()


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (b"<!DOCTYPE html>", "expected a Stable-Baselines3 model.zip"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (zipped_again(), "at the top of the archive, got .'model/data'"),
    ],
    ids=["web page", "pointer", "in a folder"],
)
def test_a_download_that_went_wrong_is_explained(tmp_path, contents, complaint):
    (tmp_path / "model.zip").write_bytes(contents)
    with pytest.raises(ef.CheckpointError, match=complaint):
        load_sb3(tmp_path / "model.zip")


def test_a_missing_file_is_named(files, tmp_path):
    with pytest.raises(ef.CheckpointError, match=r"absent\.zip: No such file"):
        load_sb3(tmp_path / "absent.zip")
    with pytest.raises(ef.CheckpointError, match=r"absent\.pkl: No such file"):
        load_sb3(files[0], tmp_path / "absent.pkl")
